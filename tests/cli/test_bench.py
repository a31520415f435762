import itertools
import json
import random
import threading
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest

from llm_operator.bench.sweep import Sweep
from tests.support.endpoint import DONE, delta, prompt_of, refusing, saying, to_the_limit, usage

SMALL = ["--concurrency=1,2", "--input-tokens=64", "--output-tokens=10", "--requests=4"]
OBJECTIVE = {"inputTokens": 100, "outputTokens": 12, "concurrency": 3}


@pytest.fixture
def bench(run, endpoint):
    return lambda *options: run("bench", f"--url={endpoint.url}", *options)


def words(text):
    return " ".join(text.split())


def labels_in(path):
    return {each.text for each in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}


def test_a_run_is_printed_saved_and_drawn(bench, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    result = bench(*SMALL, "--save=run.json", "--plot=run.svg", "-o", "json")
    assert (result.exit_code, result.stdout) == (0, Path("run.json").read_text())
    saved = json.loads(result.stdout)
    assert (saved["formatVersion"], saved["subject"]) == (1, {"model": "tiny", "url": endpoint.url})
    counts = [
        [each[name] for name in ("concurrency", "requests", "errors", "outputTokens")]
        for each in saved["levels"]
    ]
    assert counts == [[1, 4, 0, 10], [2, 4, 0, 10]]
    assert (
        saved["levels"][0]["ttftMs"].keys()
        == saved["levels"][0]["tpotMs"].keys()
        == {"mean", "p50", "p95", "p99"}
    )
    assert labels_in("run.svg") >= {
        "Output tokens per second",
        "First token, ms",
        "Per token, ms",
        "P50",
        "P99",
    }
    assert "0123456789" not in result.output
    assert endpoint.headers[-1]["Cache-Control"] == "no-cache"


@pytest.mark.parametrize("tokens_per_word", [1, 2])
def test_prompts_have_the_length_asked_for_by_the_servers_count(bench, endpoint, tokens_per_word):
    endpoint.answer = partial(to_the_limit, tokens_per_word=tokens_per_word)
    assert [each["inputTokens"] for each in json.loads(bench(*SMALL, "-o", "json").stdout)["levels"]] == [
        64,
        64,
    ]


@pytest.mark.parametrize("tokens", [64, 128, 500])
def test_a_load_can_fill_the_context_whatever_each_word_costs(bench, endpoint, tokens):
    def answer(body):
        prompt = sum(1 + len(word) // 5 for word in prompt_of(body).split())
        if prompt + body["max_tokens"] > tokens + 10:
            return refusing(400, "Too long")
        return [*to_the_limit(body)[:-2], usage(prompt, body["max_tokens"]), DONE]

    endpoint.answer = answer
    options = [f"--input-tokens={tokens}", "--output-tokens=10", "--concurrency=2", "--requests=20"]
    (level,) = json.loads(bench(*options, "-o", "json").stdout)["levels"]
    assert level["errors"] == 0
    assert level["inputTokens"] == pytest.approx(tokens, rel=0.08)


def test_no_prompt_is_sent_twice_unless_the_seed_is_given(bench, endpoint, monkeypatch):
    # The four words of the first probe have only 24 orders, which two random seeds would sometimes share.
    monkeypatch.setattr("secrets.randbelow", random.Random(1).randrange)

    def sent(*options):
        endpoint.bodies.clear()
        bench(*SMALL, *options)
        made = {*map(prompt_of, endpoint.bodies)}
        assert len(made) == len(endpoint.bodies)
        return made

    assert sent().isdisjoint(sent())
    assert sent("--seed=0") == sent("--seed=0")


def test_more_than_a_hundred_requests_really_run_at_once(bench, endpoint):
    everyone, numbers = threading.Barrier(110, timeout=60), itertools.count()

    def answer(body):
        if next(numbers) >= 4:  # after the probes and the first warm-up
            everyone.wait()
        return to_the_limit(body)

    endpoint.answer = answer
    assert bench("--concurrency=110", "--requests=110", "--output-tokens=1").exit_code == 0


@pytest.mark.parametrize(
    ("refused", "route", "ignores"),
    [
        ([], "chat/completions", True),
        (["ignore_eos"], "chat/completions", False),
        (["ignore_eos", "max_tokens"], "chat/completions", False),
        (["messages"], "completions", True),
        (["messages", "ignore_eos"], "completions", False),
    ],
)
def test_it_finds_the_fields_that_the_server_takes(bench, endpoint, refused, route, ignores):
    endpoint.answer = lambda body: refusing(400, "No") if body.keys() & refused else to_the_limit(body)
    result = bench(*SMALL, "-o", "json")
    saved = json.loads(result.stdout)
    assert (result.exit_code, saved["route"], saved["ignoreEos"]) == (0, route, ignores)
    assert saved["levels"][0]["tpotMs"]


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (lambda body: refusing(401, "Who?"), "401: Who?"),
        (lambda body: refusing(400, "Unknown" if "ignore_eos" in body else "The cause"), "400: The cause"),
        (
            lambda body: refusing(400, "Too long") if body["max_tokens"] > 1 else to_the_limit(body),
            "400: Too long",
        ),
    ],
)
def test_a_failure_in_the_warm_up_ends_it(bench, endpoint, answer, told):
    endpoint.answer = answer
    result = bench(*SMALL)
    assert (result.exit_code, result.stdout, told in result.stderr) == (1, "", True)


def test_errors_are_counted_and_explained(bench, endpoint):
    numbers = itertools.count()
    endpoint.answer = lambda body: refusing(429, "Busy\x1b") if next(numbers) >= 8 else to_the_limit(body)
    result = bench(*SMALL, "--plot=run.svg")
    assert result.exit_code == 1
    assert [line.split()[:3] for line in result.stdout.splitlines()[3:5]] == [
        ["1", "4", "1"],
        ["2", "4", "4"],
    ]
    assert "4 failed at 2 at once. The server answered 429: Busy\\x1b." in result.stdout


def test_it_says_when_the_load_was_not_the_one_asked_for(bench, endpoint):
    short = [delta("a"), usage(500, 1), DONE]
    endpoint.answer = lambda body: refusing(400, "No") if "ignore_eos" in body else short
    text = words(bench(*SMALL, "--plot=run.svg").stdout)
    assert "Prompts had 500 tokens on average, not 64." in text
    assert "Answers had 1 tokens on average, not 10. The server does not take ignore_eos" in text
    assert "Per token, ms: nothing was measured" in labels_in("run.svg")
    endpoint.answer = saying(*"0123456789")
    assert "sent no usage" in bench(*SMALL).stdout


def test_ctrl_c_keeps_the_finished_levels(bench, monkeypatch):
    measure = Sweep.measure

    async def interrupted(self, concurrency, requests):
        if concurrency == 2:
            raise KeyboardInterrupt
        return await measure(self, concurrency, requests)

    monkeypatch.setattr(Sweep, "measure", interrupted)
    result = bench(*SMALL, "-o", "json")
    assert (result.exit_code, len(json.loads(result.stdout)["levels"])) == (1, 1)


def test_it_defaults_to_the_estimates_load_and_stands_beside_it(bench, world, kubectl):
    world.serve({"objective": OBJECTIVE, "replicas": 2})
    text = words(bench("chat", "--save=run.json", "--plot=run.svg").stdout)
    saved, estimate = json.loads(Path("run.json").read_text()), world.status()["plan"]["estimate"]
    assert saved["subject"]["estimate"] == OBJECTIVE | estimate
    assert (saved["subject"]["backend"], saved["load"]) == (
        "tensorrt",
        {"inputTokens": 100, "outputTokens": 12},
    )
    assert [(each["concurrency"], each["requests"]) for each in saved["levels"]] == [
        (1, 16),
        (2, 16),
        (3, 24),
    ]
    assert f"First token, ms 1 {estimate['ttftMs']:g}" in text
    loaded = f"First token, ms 3 {estimate['loadedTtftMs']:.1f} "
    measured = float(text.partition(loaded)[2].split()[0].replace(",", ""))
    assert measured == pytest.approx(saved["levels"][2]["ttftMs"]["mean"], rel=0.01)
    assert f"Per token, ms 3 {estimate['tpotMs']:g}" in text
    assert "The estimate is for one replica, and 2 shared this load." in text
    assert "estimate" in labels_in("run.svg")


def test_a_short_engines_estimate_is_for_a_shorter_load(bench, world, kubectl):
    world.serve({"engine": {"maxSeqLen": 192, "maxBatchSize": 2}})
    saved = json.loads(bench("chat", "--requests=2", "-o", "json").stdout)
    assert (saved["load"], len(saved["levels"])) == ({"inputTokens": 128, "outputTokens": 64}, 2)


def test_the_estimate_is_not_set_beside_another_load_or_plan(bench, world, kubectl):
    world.serve({"objective": OBJECTIVE})
    text = words(bench("chat", *SMALL).stdout)
    assert "holds for --input-tokens 100 --output-tokens 12" in text
    assert "Measured" not in text
    for edit in ({"objective": OBJECTIVE | {"ttftMs": 1}}, {"objective": OBJECTIVE, "backend": "pytorch"}):
        world.apply(edit)
        subject = json.loads(bench("chat", *SMALL, "-o", "json").stdout)["subject"]
        assert (subject["backend"], "estimate" in subject) == ("tensorrt", False)


@pytest.mark.parametrize(
    ("option", "told"),
    [
        ("--concurrency=1,x", "not a list such as 1,4,16"),
        ("--concurrency=0", "from 1 to 4096"),
        ("--requests=7", "cannot be 8 at once"),
        ("--plot=run.png", "end its name in .svg"),
        ("--save=nowhere/run.json", "nowhere is not a folder"),
    ],
)
def test_a_wrong_option_is_refused_before_any_load(bench, endpoint, option, told):
    result = bench(option)
    assert (result.exit_code, told in result.stderr, endpoint.bodies) == (2, True, [])


def level(concurrency, speed=1, **changes):
    times = {"mean": 10 / speed, "p50": 10 / speed, "p95": 20 / speed, "p99": 40 / speed}
    counts = {"concurrency": concurrency, "requests": 16, "errors": 0, "failures": [], "seconds": 1}
    lengths = {"inputTokens": 64, "outputTokens": 10}
    return counts | lengths | {"tokensPerSecond": 100 * speed, "ttftMs": times, "tpotMs": times} | changes


RUN = {
    "formatVersion": 1,
    "startedAt": "2030-01-01T00:00:00Z",
    "subject": {"model": "chat", "deployment": "team/chat", "replicas": 1},
    "load": {"inputTokens": 64, "outputTokens": 10},
    "seed": 1,
    "route": "chat/completions",
    "ignoreEos": True,
    "levels": [level(1), level(2)],
}


@pytest.fixture
def compare(run):
    def compare(second, *options):
        Path("pytorch.json").write_text(json.dumps(RUN))
        Path("tensorrt.json").write_bytes(
            second if isinstance(second, bytes) else json.dumps(RUN | second).encode()
        )
        return run("bench", "--compare", "pytorch.json", "tensorrt.json", *options)

    return compare


def test_two_runs_are_compared_level_by_level(compare):
    faster = {"levels": [level(1, 2), level(2, 4)], "seed": 2, "fromALaterRelease": True}
    text = words(compare(faster, "--plot=both.svg").stdout)
    assert "2 pytorch 16 0 100 10.0 20.0 40.0 10.0 20.0 40.0 tensorrt 16 0 400 2.50 5.00 10.0" in text
    assert f"ratio 4.00x {'0.25x ' * 6}A ratio is tensorrt over pytorch." in text
    assert labels_in("both.svg") >= {"pytorch P95", "tensorrt P95"}
    halves = dict.fromkeys(("mean", "p50", "p95", "p99"), 0.5)
    printed = json.loads(compare(faster, "-o", "json").stdout)
    assert printed["ratios"][0] == {
        "concurrency": 1,
        "tokensPerSecond": 2,
        "ttftMs": halves,
        "tpotMs": halves,
    }
    assert printed["warnings"] == []


@pytest.mark.parametrize(
    ("second", "told"),
    [
        (
            {"load": {"inputTokens": 128, "outputTokens": 10}},
            "loads differ: prompts of 64 tokens against 128",
        ),
        (
            {"levels": [level(n, outputTokens=5) for n in (1, 2)]},
            "answers had 10 tokens on average against 5",
        ),
        ({"levels": [level(4)]}, "only one run has concurrency 1, 2, 4"),
        ({"levels": [level(n, requests=99) for n in (1, 2)]}, "different numbers of requests"),
        ({"levels": [level(n, inputTokens=None) for n in (1, 2)]}, "Only one server counted tokens"),
        ({"levels": [level(1), level(2, errors=16, ttftMs=None)]}, "16 of the requests failed"),
        ({"subject": {"model": "chat", "replicas": 3}}, "replicas differ: 1 against 3"),
        ({"subject": {"model": "chat", "url": "\x1b[2J"}}, "port-forward"),
    ],
)
def test_an_unfair_comparison_says_so(compare, second, told):
    (warning,) = json.loads(compare(second, "-o", "json").stdout)["warnings"]
    assert told in warning
    assert warning in words(compare(second, "--plot=both.svg").stdout)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_run_that_powershell_saved_is_read(compare, encoding):
    assert "1.00x" in compare(json.dumps(RUN).encode(encoding)).stdout


def test_runs_of_the_same_name_are_told_apart(compare, run):
    compare({})
    assert "second over first" in run("bench", "--compare", "pytorch.json", "pytorch.json").stdout


@pytest.mark.parametrize(
    ("second", "told"),
    [
        (b"At once  Requests", "tensorrt.json:1: not valid JSON"),
        (b"\xff\x00\x00", "cannot be read"),
        (b"[" * 100_000, "cannot be read"),
        (b'{"formatVersion": 1, "ratios": []}', "is not a run"),
        ({"formatVersion": 2}, "Upgrade llm-operator"),
        ({"levels": [level(0)]}, "levels[0].concurrency: must be greater"),
        ({"levels": [level(1, tokensPerSecond=float("nan"))]}, "levels[0].tokensPerSecond"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_run_is_refused(compare, second, told):
    result = compare(second)
    assert (result.exit_code, result.stdout) == (2, "")
    assert told in result.stderr


def test_a_comparison_takes_no_option_of_a_run(compare):
    assert "takes no --input-tokens" in compare({}, "--input-tokens=5").stderr
