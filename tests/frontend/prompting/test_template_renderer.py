"""A template that does not end is stopped, and the next one renders."""

import pytest

from llm_operator.frontend.prompting import template_renderer
from llm_operator.frontend.prompting.chat_template import ChatTemplate
from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.openai_api.errors import ApiError
from llm_operator.portable.report import Failure
from tests.support.chat_families import CHATML
from tests.support.tokenizer_files import write_tokenizer

LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}BODY{% endfor %}{% endfor %}"
GROWING = "{% set n = namespace(v=START) %}{% for a in range(60) %}{% set n.v = STEP %}{% endfor %}"
RUNAWAYS = {
    "loops": (LOOPS.replace("BODY", ""), "CPU-seconds"),
    "one long call into C": ("{{ (messages | length + 8) ** 99999999 > 1 }}", "CPU-seconds"),
    "output": (LOOPS.replace("BODY", "a" * 99), "characters"),
    "a doubled string": (GROWING.replace("START", "'a'").replace("STEP", "n.v ~ n.v"), "MiB of memory"),
    "padding": ("{{ messages[0].content.center(10 ** 10) }}", "MiB of memory"),
}


@pytest.fixture
def short_bound(monkeypatch):
    monkeypatch.setattr(template_renderer, "CPU_SECONDS", 0.5)


@pytest.mark.usefixtures("short_bound")
@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_gives_a_400_and_the_next_chat_renders(name):
    source, words = RUNAWAYS[name]
    template = ChatTemplate("{% if messages[0].content == 'go' %}" + source + "{% endif %}done", {})
    with pytest.raises(ApiError, match=f"chat template .* {words} and was stopped") as refusal:
        template.render([{"role": "user", "content": "go"}])
    assert refusal.value.status == 400
    assert template.render([{"role": "user", "content": "stay"}]) == "done"


@pytest.mark.usefixtures("short_bound")
@pytest.mark.parametrize("source", [RUNAWAYS["loops"][0], "{{ 9 ** 99999999 > 1 }}"])
def test_a_runaway_at_the_start_is_a_failure(tmp_path, source):
    """Jinja computes the second while it compiles."""
    with pytest.raises(Failure, match="chat template ran for more than") as failure:
        load_vocabulary(write_tokenizer(tmp_path, source))
    assert failure.value.report.reason == "InvalidTokenizer"


def test_a_chat_as_large_as_a_body_may_be_renders():
    messages = [{"role": "user", "content": [{"type": "text", "text": "😀" + "a" * 2000}]}] * 2000
    assert ChatTemplate(CHATML, {}).render(messages).count("😀") == 2000


@pytest.mark.usefixtures("short_bound")
def test_a_long_chat_has_time_to_compare_every_pair_of_messages():
    source = "{% for a in messages %}{% for b in messages if a.role != b.role %}{% endfor %}{% endfor %}done"
    assert ChatTemplate(source, {}).render([{"role": "user", "content": "a"}] * 700) == "done"
