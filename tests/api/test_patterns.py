"""The size of a deny pattern, against RE2's own count."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from llm_operator.api.patterns import BYTES_PER_UNIT, PATTERN_LIMIT, compile_pattern, size_of, syntax_error

PIECES = [
    *"ak.é語|()[]^-*+?$:",
    *("(?i)", "(?-i)", "(?:", "(?i:", "(?P<n>", "[^", "[:alpha:]", "{300}", "{2,200}", "{30,}", "{01}"),
    *(
        r"\pL",
        r"\PN",
        r"\p{Han}",
        r"\d",
        r"\W",
        r"\b",
        r"\x{1F600}",
        r"\xe9",
        r"\351",
        r"\]",
        r"\\",
        r"\Q",
        r"\E",
    ),
    *("[à-𞥂]", r"[\pN_]", "(ab|c)"),
]


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join))
def test_no_pattern_is_larger_than_its_estimate(pattern):
    size = size_of(pattern)
    assume(not syntax_error(pattern) and size < 100_000)
    assert compile_pattern(pattern, size * BYTES_PER_UNIT).programsize <= size


@pytest.mark.parametrize(
    "pattern",
    [
        "a{1,1000}" * 56,  # small, but takes seconds to compile
        r"\pL{1000}",
        r"(\pL{30}){30}",
        r"\pL(?i){1000}",
        r"\pL\Q\E{1000}",
        r"[+-[:a:]\pL{1000}]",
        r"[]]\pL{1000}]",
        r"\Q[\E\pL{1000}]",
    ],
)
def test_a_costly_repetition_is_seen_however_it_is_written(pattern):
    assert (syntax_error(pattern), size_of(pattern) > PATTERN_LIMIT) == (None, True)


@pytest.mark.parametrize(
    "pattern",
    [r"(?i)[\pL\pN._%+-]{1,64}@[\pL\pN.-]{1,255}\.\pL{2,24}", r"\p{Han}{2,1000}", r"(?s)BEGIN.{1,1000}END"],
)
def test_large_useful_patterns_are_within_the_limit(pattern):
    assert compile_pattern(pattern, size_of(pattern) * BYTES_PER_UNIT).programsize <= size_of(pattern)
    assert size_of(pattern) <= PATTERN_LIMIT
