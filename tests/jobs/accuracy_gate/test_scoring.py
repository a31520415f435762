"""From answers to scores."""

import itertools
import json

import pytest
import sacrebleu

from llm_operator.api.rollout import Scores
from llm_operator.jobs.accuracy_gate.dataset import Question
from llm_operator.jobs.accuracy_gate.scoring import Answer, excerpt, score, summarise
from llm_operator.portable import report

RIGHT, WRONG, FAILED = Answer("yes"), Answer("no"), Answer("HTTP 500: yes", failed=True)


def questions(count, text="yes", first=1):
    return [Question(first + n, [{"role": "user", "content": text}], text, [text]) for n in range(count)]


@pytest.mark.parametrize(
    ("answer", "expected", "exact", "contains"),
    [
        (" new\u00a0\n YORK\n", ["New York"], 1, 1),
        ("STRASSE", ["Straße"], 1, 1),
        ("Cafe\u0301", ["CAFÉ"], 1, 1),
        ("\uff14\uff12", ["42"], 1, 1),
        ("four", ["4", "four"], 1, 1),
        ("It is Paris.", ["paris"], 0, 1),
        ("Paris", ["It is Paris."], 0, 0),
        ("NewYork", ["New York"], 0, 0),
        ("", ["a"], 0, 0),
    ],
)
def test_matches_ignore_case_space_and_unicode_form(answer, expected, exact, contains):
    assert (score("ExactMatch", answer, expected), score("Contains", answer, expected)) == (exact, contains)


def test_chrf_is_sacrebleus_against_the_best_reference():
    answer, near = "The cat sat on a mat.", "The cat is on the mat."
    assert (
        0.3
        < score("ChrF", answer, ["Dogs bark.", near])
        == sacrebleu.sentence_chrf(answer, [near]).score / 100
    )
    assert (score("ChrF", near, [near]), score("ChrF", "", [near])) == (1, 0)


def test_the_worst_cases_begin_with_those_that_the_baseline_got_right():
    own, before = [WRONG] * 5 + [RIGHT, FAILED], [WRONG] * 3 + [RIGHT, WRONG, WRONG, RIGHT]
    scores = summarise("Contains", questions(7), own, before)
    assert (scores.cases, scores.score, scores.baseline_score) == (7, 0.1429, 0.2857)
    assert [case.line for case in scores.worst] == [4, 7, 1, 2, 3]
    assert (scores.worst[1].score, scores.worst[1].answer) == (0, FAILED.text)


def test_without_a_baseline_the_lowest_come_first_and_right_ones_are_left_out():
    scores = summarise("ChrF", questions(3), [Answer("yet"), RIGHT, WRONG], None)
    assert [case.line for case in scores.worst] == [3, 1]
    assert "baselineScore" not in scores.to_json()


def test_a_failure_of_the_baseline_never_makes_the_drop_smaller():
    def drop(own, before):
        scores = summarise("Contains", questions(2), own, before)
        return scores.baseline_score - scores.score

    for a, b, c, d in itertools.product([RIGHT, WRONG, FAILED], repeat=4):
        assert drop([a, b], [FAILED, d]) >= drop([a, b], [c, d])


def test_an_excerpt_is_one_printable_line():
    assert excerpt("a\x1b[31m\r\n\tb\x00\x9b\u202e\ud83d März 東京") == "a[31m b März 東京"


@pytest.mark.parametrize("letter", ["a", "東", "😀", '"', "\\"])
def test_the_largest_result_fits_a_report(letter):
    asked = questions(5, letter * 500, first=30_000_000)
    scores = summarise("ChrF", asked, [Answer(letter * 77 + "b" * 500)] * 5, [Answer(letter * 333)] * 5)
    data = report.Report(ok=True, result=scores.replace(cases=10_000).to_json()).encode()
    assert len(data) <= report.MAX_BYTES
    worst = Scores.from_json(json.loads(data)["result"]).worst
    assert [(case.prompt[:30], case.answer[-1]) for case in worst] == [(letter * 30, "…")] * 5
