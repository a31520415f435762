"""Every chat template goes from the source to the folder that the frontend reads."""

import json
import os
import subprocess
import sys

import pytest

from llm_operator.api.sources import Source
from llm_operator.api.tasks import InspectTask
from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.inspect_model import inspect
from llm_operator.jobs.model_fixes import amendments_of
from llm_operator.models.files import SMALL_FILES
from llm_operator.portable import launch, report, store
from llm_operator.portable.launch import Copy, LaunchSpec, Output, Step
from llm_operator.portable.report import Failure
from llm_operator.transfer.repositories import open_repository
from tests.jobs.test_transfer import FILES, OLD, in_folder, on_hub
from tests.support.tokenizer_files import PLAIN_TEMPLATE, write_tokenizer
from tests.transfer.test_bucket_stores import ENGINE, WEIGHTS, fetch_task

TOOL_USE = "additional_chat_templates/tool_use.jinja"
WITH_TOOLS = """{{ tools | tojson }}{% for message in messages %}{% for call in message.tool_calls %}
<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}{% endfor %}"""
TEMPLATES = {
    "chat_template.jinja": PLAIN_TEMPLATE.encode(),
    TOOL_USE: WITH_TOOLS.encode(),
    "additional_chat_templates/rag.safetensors.jinja": b"{{ documents }}",
}
OTHERS = {"additional_chat_templates/run.py": b"x", "additional_chat_templates/old/a.jinja": b"x"}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def templates_in(folder):
    paths = [*folder.glob("chat_template.*"), *folder.glob("*/**/*.*")]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.fixture(params=["hub", "folder", "bucket"])
def source(request, tmp_path):
    """The task that inspects a model with one template, and a function that adds files to it."""
    first = {"chat_template.jinja": TEMPLATES["chat_template.jinja"]}
    if request.param == "folder":
        return in_folder(tmp_path, first), lambda files: write(tmp_path / "model", files)
    place = request.getfixturevalue(request.param)
    if request.param == "hub":
        place.commits[OLD] = FILES | first
        return on_hub(), place.commits[OLD].update
    place.put("model", FILES | first)
    task = InspectTask(source=Source(uri=f"{place.uri}/model", secret_name=place.secret))
    return task, lambda files: place.put("model", files)


def test_named_templates_are_stored_beside_the_engine_and_leave_the_pin_alone(source, tmp_path):
    task, add = source
    before = inspect(task)
    add({name: data for name, data in (TEMPLATES | OTHERS).items() if "/" in name})
    after = inspect(task)
    assert after["content"] == before["content"]
    assert (before["facts"].get("amendments"), [*after["facts"]["amendments"]]) == (None, ["chatTemplates"])
    # As for a plan of the last release, which names no amendments.
    fetch(fetch_task(task, tmp_path, engine_inputs={}, serves_weights=True))
    assert templates_in(store.open_entry(tmp_path / WEIGHTS)) == TEMPLATES
    assert templates_in(store.open_entry(tmp_path / ENGINE) / "tokenizer") == TEMPLATES


def test_a_template_that_changed_after_the_inspection_is_not_fetched(source, tmp_path):
    task, add = source
    add({TOOL_USE: b"first"})
    pinned = amendments_of(open_repository(task.source, task.folder))
    add({TOOL_USE: b"other"})
    with pytest.raises(Failure) as failure:
        fetch(fetch_task(task, tmp_path, amendments=pinned))
    assert failure.value.report.reason == "ModelChanged"


def test_a_build_copies_them_and_the_frontend_takes_the_one_for_tools(tmp_path):
    write(model := write_tokenizer(tmp_path / "model", "overridden"), TEMPLATES | OTHERS)
    out = f"{tmp_path}/work/out"
    spec = LaunchSpec(
        workdir=f"{tmp_path}/work",
        steps=[Step("The build", ["touch", "out/engine"])],
        output=Output(f"{tmp_path}/entry", out, {}, [Copy(str(model), f"{out}/tokenizer", SMALL_FILES)]),
    )
    variables = {launch.VARIABLE: spec.to_json(), report.PATH_VARIABLE: str(tmp_path / "report")}
    subprocess.run([sys.executable, "-m", "llm_operator.launcher"], env=os.environ | variables, check=True)
    stored = store.open_entry(tmp_path / "entry") / "tokenizer"
    assert templates_in(stored) == TEMPLATES
    vocabulary, messages = load_vocabulary(stored), [{"role": "user", "content": "Hello"}]
    assert vocabulary.template.render(messages) == "Hello"
    assert json.loads(vocabulary.tool_template.render(messages, [{"name": "read"}])) == [{"name": "read"}]
