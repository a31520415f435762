import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_operator.api.access import new_token
from llm_operator.openai_api.errors import for_logs


@pytest.mark.parametrize(
    ("name", "logged"),
    [
        (None, ""),
        ("messages[1].content[0].image_url", "messages[1].content[0].image_url"),
        ("X-LLM-Priority", "X-LLM-Priority"),
        ("n\nRefused req_1: status=400", "?"),
        ("n\n", "n?"),
        ("metadata.what I told my doctor", "metadata?"),
        pytest.param(new_token("team"), "?", id="a key"),
    ],
)
def test_a_field_s_name_is_logged_and_other_text_is_not(name, logged):
    assert for_logs(name) == logged


@settings(derandomize=True, database=None, deadline=None)
@given(st.text() | st.text("a.[]0\n ", max_size=2000))
def test_what_is_logged_is_one_bounded_word(name):
    assert re.fullmatch(r"[\w.\[\]?-]{0,264}", for_logs(name), re.ASCII)
