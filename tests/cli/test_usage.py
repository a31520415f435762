"""`llm-operator usage`, on stored days."""

import csv
import json
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest

from llm_operator.cli.usage import periods
from llm_operator.controller.chargeback.day import Day, Held, Holder, to_config_map, with_entries
from llm_operator.controller.chargeback.split import HOUR_MILLISECONDS
from tests.support.chargeback import RELEASE, answer_kubectl, entry, row

NOW = datetime(2030, 3, 10, 12, tzinfo=UTC)
TODAY = NOW.date()
YESTERDAY = TODAY - timedelta(days=1)
BOTH = f"--period={YESTERDAY}..{TODAY}"


def stored(day, *rows, **prices):
    """With an hour of models/chat for each use that has a price."""
    holders = (Holder("platform", "models", "chat", use, "H100", price) for use, price in prices.items())
    gpus = [(holder, Held(HOUR_MILLISECONDS)) for holder in holders]
    rows = [(caller._replace(day=str(day)), used) for caller, used in rows]
    return to_config_map(with_entries(Day(str(day), gpus=gpus), [entry(1, *rows)]), RELEASE)


DAYS = [
    stored(YESTERDAY, row("ads", 1000, 200, charge=7), row("search", 0, 100, key="web"), busy=4, idle=4),
    stored(
        TODAY, row("search", 2000, 0, cached=500, charge=1), row("search", 5, 6, hit=True), busy=2, build=None
    ),
]


@pytest.fixture(autouse=True)
def fixed_clock(monkeypatch):
    monkeypatch.setattr("llm_operator.cli.usage.datetime", SimpleNamespace(now=NOW.astimezone))


@pytest.fixture
def commands(monkeypatch):
    return answer_kubectl(monkeypatch, DAYS)


def test_the_table_shows_idle_time_apart_and_no_unknown_price_as_zero(run, commands):
    assert run("usage", BOTH).stdout.splitlines() == [
        f"Usage from {YESTERDAY} to {TODAY} (UTC)",
        "",
        "TEAM      USE      REQUESTS  PROMPT  CACHED  OUTPUT  GPU-HOURS  GPU COST  CHARGE",
        "ads       gateway         1   1,000       0     200       0.75      3.00    7.00",
        "platform  idle            0       0       0       0       1.00      4.00    0.00",
        "platform  build           0       0       0       0       1.00   unknown    0.00",
        "search    gateway         3   2,000     500     100       1.25      3.00    1.00",
        "TOTAL                     4   3,000     500     300       4.00   >=10.00    8.00",
        "",
        "1.00 GPU-hours have no price. Set prices in the chart's platform.gpuProducts.",
    ]


def test_tokens_without_a_price_have_an_unknown_charge_and_a_price_of_zero_is_known(run, monkeypatch):
    rows = row("free", 5), row("none", 7, 3, unpriced=True), row("part", 1, charge=2)
    answer_kubectl(monkeypatch, [stored(TODAY, *rows, row("part", 0, 4, unpriced=True))])
    report = json.loads(run("usage", "-ojson").stdout)
    figures = [(each["charge"], each["unpricedTokens"]) for each in (*report["rows"], report["total"])]
    assert figures == [(0, 0), (None, 10), (2, 4), (2, 14)]
    lines = csv.DictReader(run("usage", "-ocsv").stdout.splitlines())
    assert [each["charge"] for each in lines] == ["0", "unknown", "2"]
    *table, _, note = run("usage").stdout.splitlines()[3:]
    assert [line.split()[-1] for line in table] == ["0.00", "unknown", ">=2.00", ">=2.00"]
    assert note.startswith("14 tokens had no price.")


def test_json_by_key_names_the_namespace_too(run, commands):
    report = json.loads(run("usage", "--period=today", "--by=key", "--team=search", "-o", "json").stdout)
    figures = {"requests": 2, "promptTokens": 2000, "cachedTokens": 500, "completionTokens": 0}
    figures |= {"responseCacheTokens": 11, "gpuHours": 1, "unpricedGpuHours": 0, "gpuCost": 2, "charge": 1}
    figures |= {"unpricedTokens": 0}
    assert report == {
        "from": str(TODAY),
        "to": str(TODAY),
        "rows": [{"namespace": "search", "key": "app", "use": "gateway"} | figures],
        "total": figures,
    }


@pytest.mark.parametrize(
    "by", ["team", "namespace", "model", "key", "deployment", "product", "day", "model,team"]
)
def test_every_grouping_adds_up_to_the_same(run, commands, by):
    rows = [*csv.DictReader(run("usage", BOTH, f"--by={by}", "-o", "csv").stdout.splitlines())]
    assert set(by.split(",")) <= rows[0].keys()
    assert sum(int(each["promptTokens"]) for each in rows) == 3000
    assert sum(float(each["gpuHours"]) for each in rows) == 4
    assert sum(float(each["gpuCost"]) for each in rows if each["use"] != "build") == 10
    assert {each["gpuCost"] for each in rows if each["use"] == "build"} == {"unknown"}


def test_names_stay_text_in_a_spreadsheet(run, monkeypatch):
    plain = ["app", "llama-3.1", "marketing-1x", "org/model:v2", "(other)"]
    risky = ["=1+1", "+1", "-1", "@A1", "007", "1e5", "2030-01", "mar-1", "SEPT2", "true", 'a,"b']
    rows = (row("ads", 1, model=name) for name in (*plain, *risky, "\t=a;=b\n\x1b"))
    answer_kubectl(monkeypatch, [stored(TODAY, *rows)])
    found = {
        each["model"] for each in csv.DictReader(run("usage", "--by=model", "-ocsv").stdout.splitlines())
    }
    assert found == {*plain, *(f"'{name}" for name in risky), r"'=a\x3b=b \x1b"}
    assert "\x1b" not in run("usage", "--by=model").stdout


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("2028-02", "2028-02-01", "2028-02-29"),
        ("2028-03", "2028-03-01", "2028-03-10"),
        ("2027-12-31", "2027-12-31", "2027-12-31"),
        ("2027-12..2028-01", "2027-12-01", "2028-01-31"),
        ("2028-02-28..today", "2028-02-28", "2028-03-10"),
        ("last-month", "2028-02-01", "2028-02-29"),
        ("10d", "2028-03-01", "2028-03-10"),
        ("2027-02", "2027-02-01", "2027-02-28"),
    ],
)
def test_periods(text, first, last):
    assert [*map(str, periods.parse(text, date(2028, 3, 10)))] == [first, last]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--period=January", "is not a period. A month (2030-01)"),
        ("--period=0d", "is not a period"),
        ("--period=today..", "is not a period"),
        ("--period=2026-02-30", "is not a date"),
        ("--period=0000-01", "is not a date"),
        ("--period=today..last-month", "ends before it starts"),
        ("--period=9999-12", "is in the future"),
        ("--period=2001-01", "totals are kept for 13 months"),
        ("--by=team,colour", "'colour' is not one of team, namespace"),
    ],
)
def test_a_bad_option_is_refused_before_the_cluster_is_asked(run, commands, option, message):
    result = run("usage", option)
    assert (result.exit_code, commands) == (2, [])
    assert message in result.stderr
    assert option.partition("=")[0] in result.stderr


def test_a_period_that_starts_too_early_is_cut_with_a_note(run, commands):
    assert "earlier totals are not kept" in run("usage", "--period=9999d", "--context=prod").stderr
    assert len(commands) == 14
    assert all("--context=prod" in command for command in commands)


def test_no_usage_is_told_from_no_release_and_no_permission(run, monkeypatch):
    answer_kubectl(monkeypatch, [])
    empty, elsewhere = run("usage", "-o", "json"), run("usage", "-n", "default")
    assert (empty.exit_code, json.loads(empty.stdout)["rows"]) == (0, [])
    assert "No usage is recorded" in empty.stderr
    assert (elsewhere.exit_code, "default has no release" in elsewhere.stderr) == (1, True)
    answer_kubectl(monkeypatch, DAYS, installed=False)
    assert "TOTAL" in run("usage", BOTH).stdout
    answer_kubectl(monkeypatch, DAYS, forbidden=["configmaps"])
    refused = run("usage")
    assert (refused.exit_code, "list ConfigMaps in namespace llm-operator" in refused.stderr) == (1, True)


@pytest.mark.parametrize("change", [{"data": {"version": "2"}}, {"binaryData": {}}])
def test_an_unreadable_day_fails_only_the_reports_that_have_it(run, monkeypatch, change):
    answer_kubectl(monkeypatch, [DAYS[0] | change, DAYS[1]])
    result = run("usage", BOTH)
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"ConfigMap llm-usage-day-{YESTERDAY}" in result.stderr
    assert run("usage", "--period=today").exit_code == 0
