"""Faults among random edits. `make chaos` sets CHAOS_FAULTS and CHAOS_SEED; without them each kind strikes once."""

import collections
import os
import time
from random import Random

import pytest

from tests.chaos import checks
from tests.chaos.controllers import in_place_of_the_charts
from tests.chaos.engine_monitor import EngineMonitor
from tests.chaos.fault_injector import FaultInjector
from tests.chaos.faults import WEIGHTS, Scene
from tests.chaos.history import History
from tests.chaos.stores import Store
from tests.chaos.team import Team
from tests.e2e.test_gpu_path import assert_answers
from tests.standins.nodes import NODES

pytest_plugins = ["tests.standins.fixtures"]

FAULTS = int(os.environ.get("CHAOS_FAULTS", len(WEIGHTS)))
SEED = int(os.environ.get("CHAOS_SEED", 1))
# The controller's longest waits, for a retry and for a full list, are 300 s.
SETTLING_SECONDS = 420
QUIET_SECONDS = 3


@pytest.fixture
def equal_nodes(gpu_cluster):
    """So that what a lost node ran can go elsewhere."""
    for name in NODES:
        gpu_cluster.give_gpus(name, *NODES["node-1"])
    yield
    for name in NODES:
        gpu_cluster.give_gpus(name, *NODES[name])


@pytest.fixture
def scene(tenant, llama, standins, equal_nodes, tmp_path):
    with in_place_of_the_charts(tenant.cluster, ["first", "second"], tmp_path) as controllers:
        history, team = History(tenant), Team(tenant, llama, Random(SEED))
        (engine,) = tenant.wait_until(lambda: tenant.list("LLMEngine"), "an engine")
        claim, folder = engine["spec"]["store"].removeprefix("pvc://").split("/", 1)
        tenant.wait_until(lambda: tenant.get("PersistentVolumeClaim", claim), "the store")
        store = Store(tenant.cluster.claim_path(claim, tenant.namespace) / folder)
        yield Scene(tenant, controllers, standins, history, team, store)
        history.stop()


@pytest.fixture
def engine_monitor(scene):
    started = EngineMonitor(scene.tenant, scene.history, scene.store)
    yield started
    started.stop()


def settle(scene, what, complaints_about):
    """Waits until there is no complaint and the controllers have stopped writing. Returns those that remain."""
    began = quiet_since = told = time.monotonic()
    writes = scene.controllers.proxy.writes
    count = len(writes)
    while True:
        scene.controllers.revive()
        complaints = complaints_about({kind: scene.tenant.list(kind) for kind in checks.KINDS})
        if len(writes) > count:
            quiet_since, count = time.monotonic(), len(writes)
        if not complaints and time.monotonic() > quiet_since + QUIET_SECONDS:
            print(f"{what} in {time.monotonic() - began:.0f} s")
            return []
        if time.monotonic() > began + SETTLING_SECONDS:
            return complaints or [f"the controller goes on writing: {writes[-10:]}"]
        if time.monotonic() > told + 20:
            told = time.monotonic()
            print(f"{time.strftime('%X')} waiting: {complaints}", flush=True)
        time.sleep(1)


def converge(scene, smollm):
    def unsettled(objects):
        store = scene.store
        strays = (f"{path} is left over" for entry in store.entries() for path in store.leftovers(entry))
        return [*checks.unconverged(objects), *checks.orphans(objects), *strays]

    scene.team.mend()
    if complaints := settle(scene, "converged", unsettled):
        return [*complaints, scene.tenant.cluster.describe(scene.tenant.namespace)]
    for name, spec in scene.team.specs.items():
        if spec.get("replicas") != 0 and not spec.get("suspend"):
            assert_answers(scene.tenant, name, smollm)
    return []


def clear_away(scene):
    """Nothing stays, not even the entry of an unused LLMEngine that someone deleted."""

    def remains(objects):
        return [*checks.orphans(objects), *(f"{entry} is left over" for entry in scene.store.entries())]

    scene.team.delete_all()
    return settle(scene, "the namespace and its store were emptied", remains)


@pytest.mark.alone
@pytest.mark.timeout(1200 + 10 * FAULTS)
def test_the_operator_recovers_from_every_fault(scene, engine_monitor, smollm, tmp_path):
    history, injector = scene.history, FaultInjector(scene, SEED)
    print(f"\nseed {SEED}, namespace {scene.tenant.namespace}, the controllers' logs in {tmp_path}")
    scene.tenant.wait_for("chat")
    began = time.monotonic()
    injector.run(FAULTS)
    print(f"seed {SEED}: {injector.injected.total()} faults and {injector.edits} edits", end=" ")
    print(f"in {time.monotonic() - began:.0f} s: {dict(injector.injected.most_common())}")

    complaints = converge(scene, smollm) or clear_away(scene)

    again = dict(checks.second_builds(history.ever("Job"), history.spoilt_builds, history.deleted_engines))
    causes = dict(collections.Counter(again.values()))
    print(
        f"{len(engine_monitor.pods_seen)} pods served; {len(history.ever('Job', 'build'))} builds, repeated: {causes}"
    )
    complaints += [f"Job {build} built again without cause" for build, cause in again.items() if not cause]
    complaints += sorted(engine_monitor.complaints)
    assert not complaints, "\n".join(complaints)
    assert engine_monitor.pods_seen
