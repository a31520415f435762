"""From requests at real gateways, through the journal and the daily totals, to `llm-operator usage`."""

import asyncio
import json
import time

import pytest
from click.testing import CliRunner

from llm_operator.api import labels, usage
from llm_operator.cli import main
from llm_operator.controller.chargeback.day import DAY_SECONDS
from llm_operator.controller.chargeback.ledger import Ledger
from llm_operator.controller.chargeback.split import DEFAULT_PROMPT_WEIGHT
from llm_operator.controller.spend.folding import Folder
from llm_operator.gateway.spend.journal import Store
from llm_operator.kube.client import ApiError
from tests.gateway.conftest import scene  # noqa: F401
from tests.gateway.pods import PROMPT_TOKENS
from tests.support.chargeback import CALLER, PRICE, RELEASE, Fleet, answer_kubectl, audited, page, reported
from tests.support.config_maps import ConfigMaps

# By namespace and key: the requests, and the output tokens of each.
LOADS = {
    ("ads", "app"): (12, 20),
    ("search", "app"): (8, 2),
    ("search", "web"): (4, 5),
    ("models", "own"): (2, 1),
}
DIRECT_OUTPUT = 100
SHARED = {
    "sharedModels": [{"namespace": "models", "name": "chat"}],
    "prices": [{"model": "chat", "input": 10**6, "output": 2 * 10**6}],
}


async def send_the_loads(scene, api):  # noqa: F811
    """Returns the audit lines, once the gateways have stopped."""
    scene.deployment("models")
    await scene.pod("models")
    for team in ("ads", "search"):
        scene.team(team, [team], **SHARED)
    tokens = {caller: scene.key(*caller) for caller in LOADS}
    gateways = [await scene.gateway(Store(api, RELEASE)) for _ in range(2)]
    answers = await asyncio.gather(
        *(
            gateways[number % 2].ask(tokens[caller], "abc" * output, stream=number % 3 == 0)
            for caller, (requests, output) in LOADS.items()
            for number in range(requests)
        )
    )
    assert {answer.status for answer in answers} == {200}
    assert (await gateways[0].ask(tokens["ads", "app"], model="absent")).status == 404
    for gateway in gateways:
        gateway.stopping.set()
        await gateway.task
    return [line for gateway in gateways for line in gateway.audit]


async def fold_through_crashes(api):
    """A new leader after each blow."""
    for blows in (["applied"], [None, "refused"], [None, "applied"], []):
        folder = Folder(api, RELEASE, [Ledger(api, RELEASE).fold])
        _, items = await folder.fold()
        api.strike(*blows)
        try:
            await folder.hand_over(items)
        except ApiError:
            assert blows
    assert usage.JOURNAL not in {item["metadata"]["labels"][usage.LABEL] for item in api.items.values()}


async def hold_gpus(api, prompt, output):
    """A build on a slice for 100 s. Then two GPUs, idle for 200 s and busy for 400 s."""
    # GPU time is split among the requests of its own day, so it must not reach back past midnight.
    fleet = Fleet(int(time.time()) // DAY_SECONDS * DAY_SECONDS)
    build = fleet.pod("build", {labels.ENGINE: "llama"}, "node-1", "mig-3g.40gb")
    fleet.run(100)
    fleet.cache.remove(build)
    fleet.pod(count=2)
    fleet.run(200, {"chat-0": page(1000)})
    fleet.run(400, {"chat-0": page(0, prompt, output)})
    for period in fleet.meter.take():
        await Ledger(api, RELEASE).add(period)


async def test_usage_agrees_with_the_audit_lines_and_the_gpu_time(scene, monkeypatch):  # noqa: F811
    api = ConfigMaps()
    lines = await send_the_loads(scene, api)
    await fold_through_crashes(api)
    prompts = {caller: requests * PROMPT_TOKENS for caller, (requests, _) in LOADS.items()}
    outputs = {caller: requests * output for caller, (requests, output) in LOADS.items()}
    await hold_gpus(api, sum(prompts.values()), sum(outputs.values()) + DIRECT_OUTPUT)

    answer_kubectl(monkeypatch, api.items.values())
    result = CliRunner().invoke(main, ["usage", "--period=2d", f"--by={','.join(CALLER)}", "-ojson"])
    report = json.loads(result.stdout)

    assert reported(report) == audited(lines)
    per_second = PRICE / 3600
    work = {caller: prompts[caller] * DEFAULT_PROMPT_WEIGHT + outputs[caller] for caller in LOADS}
    per_work = 2 * 400 * per_second / (sum(work.values()) + DIRECT_OUTPUT)
    costs = {(each["namespace"], each["key"] or each["use"]): each["gpuCost"] for each in report["rows"]}
    assert costs == pytest.approx(
        {caller: amount * per_work for caller, amount in work.items()}
        | {
            ("models", "direct"): DIRECT_OUTPUT * per_work,
            ("models", "idle"): 2 * 200 * per_second,
            ("models", "build"): 100 * per_second / 2,
        }
    )
    assert report["total"]["gpuHours"] * 3600 == pytest.approx(100 + 2 * 600)
    paying = [caller for caller in LOADS if caller[0] != "models"]
    assert report["total"]["charge"] == sum(prompts[caller] + 2 * outputs[caller] for caller in paying)
    unpriced = {
        each["namespace"]: each["unpricedTokens"] for each in report["rows"] if each["charge"] is None
    }
    assert unpriced == {"models": sum(prompts[caller] + outputs[caller] for caller in LOADS.keys() - paying)}
