import json
import socket

import pytest

from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.portable.report import Failure
from tests.support.replica import free_ports, frontend_config, start_frontend
from tests.support.tokenizer_files import write_entry, write_tokenizer


def failure_of(entry, ports, folder):
    assert start_frontend(frontend_config(entry, ports), folder / "report").wait(60) == 1
    return json.loads((folder / "report").read_text())["reason"]


def test_a_missing_engine_is_reported(tmp_path):
    assert failure_of(tmp_path / "entry", free_ports(), tmp_path) == "StoreEntryMissing"


def test_a_port_in_use_is_reported(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = free_ports(openai=taken.getsockname()[1])
        assert failure_of(write_entry(tmp_path / "entry"), ports, tmp_path) == "PortUnavailable"


@pytest.mark.parametrize(
    ("file", "content"), [("tokenizer.json", "{}"), ("config.json", "{"), ("chat_template.jinja", "{% if %}")]
)
def test_unreadable_tokenizer_files_are_a_failure(tmp_path, file, content):
    (write_tokenizer(tmp_path) / file).write_text(content)
    with pytest.raises(Failure) as failure:
        load_vocabulary(tmp_path)
    assert failure.value.report.reason == "InvalidTokenizer"


def test_a_model_without_a_fast_tokenizer_is_told_so(tmp_path):
    with pytest.raises(Failure, match=r"no tokenizer\.json"):
        load_vocabulary(tmp_path)
