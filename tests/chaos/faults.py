"""The faults. Each is a generator: it yields while it waits for a victim, and returns what it struck."""

import time
from dataclasses import dataclass, field
from random import Random

from llm_operator.api import labels
from llm_operator.kube.kinds import Reference
from llm_operator.local.subprocesses import LocalError
from tests.chaos import machines
from tests.chaos.history import COMPONENT, ENGINE, is_leaving, label, now
from tests.chaos.proxy import Blow
from tests.chaos.team import BATCH_SIZES

STRAY_VARIABLE = {"name": "ADDED_BY_HAND", "value": "1"}
CHILDREN = ("Deployment", "Service", "PodDisruptionBudget", "ControllerRevision", "HorizontalPodAutoscaler")
POLICY = "NetworkPolicy"


@dataclass
class Scene:
    tenant: object
    controllers: object
    standins: object
    history: object
    team: object
    store: object
    raced: set = field(default_factory=set)


def _pause(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield


def _wait_for(find):
    while not (found := find()):
        yield
    return found


def _spoil_a_write(scene, blow):
    scene.controllers.proxy.blows.append(blow)
    try:
        return (yield from _wait_for(lambda: blow.struck))
    finally:
        if blow in scene.controllers.proxy.blows:
            scene.controllers.proxy.blows.remove(blow)


def controller_killed(scene, random: Random):
    yield from _pause(random.random())
    name = yield from _wait_for(scene.controllers.leader)
    scene.controllers.kill(name, replaced=(replaced := random.random() < 0.3))
    return f"{name}, {'replaced' if replaced else 'restarted'}"


def controller_killed_after_a_write(scene, random):
    return (yield from _spoil_a_write(scene, Blow(applied=True, then=scene.controllers.kill)))


def write_failed(scene, random):
    return (yield from _spoil_a_write(scene, Blow(random.choice((429, 500, 503)))))


def write_conflicted(scene, random):
    return (yield from _spoil_a_write(scene, Blow(409)))


def write_applied_but_failed(scene, random):
    return (yield from _spoil_a_write(scene, Blow(504, applied=True)))


def watches_cut(scene, random):
    watches = yield from _wait_for(scene.controllers.proxy.watches.copy)
    scene.controllers.proxy.cut(watches)
    return f"{len(watches)} watches"


def watch_silenced(scene, random):
    """The controller decides on a stale cache for some seconds. P15's test has a silence that never ends."""
    proxy = scene.controllers.proxy
    plural = random.choice(("llmdeployments", "llmengines", "jobs", "pods", "deployments", "services"))
    watches = yield from _wait_for(lambda: [each for each in proxy.watches.copy() if each.plural == plural])
    for watch in watches:
        watch.silent = True
    try:
        yield from _pause(random.uniform(2, 8))
    finally:
        proxy.cut(watches)
    return plural


def api_server_restarted(scene, random):
    yield
    machines.restart_api_server(scene.tenant.cluster)
    return "killed"


def node_lost(scene, random):
    def at_work():
        pods = scene.history.present("Pod")
        return sorted({pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running"})

    name = random.choice((yield from _wait_for(at_work)))

    def remaining():
        pods = (pod for pod in scene.history.present("Pod") if pod["spec"].get("nodeName") == name)
        return [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]

    for pod in remaining():
        _note_the_loss(scene, pod)
    with machines.node_lost(scene.tenant.cluster, name):
        yield from _pause(random.uniform(2, 10))
        yield from _wait_for(lambda: not remaining())
    return name


def _note_the_loss(scene, item):
    """A build may be made again only if it was lost before the controller had recorded its result."""
    engine = item["metadata"]["name"] if item["kind"] == "LLMEngine" else label(item, ENGINE)
    built = {
        each["metadata"]["name"]
        for each in scene.tenant.list("LLMEngine")
        if "sizeBytes" in each.get("status", {})
    }
    if item["kind"] == "LLMEngine":
        scene.history.deleted_engines.append((engine, now()))
    if engine in built:
        return
    if item["kind"] == "LLMEngine":
        jobs = scene.history.present("Job", "build")
        scene.history.spoilt_builds |= {
            job["metadata"]["uid"] for job in jobs if label(job, ENGINE) == engine
        }
    elif label(item, COMPONENT) == "build":
        scene.history.spoilt_builds.add(label(item, "batch.kubernetes.io/controller-uid"))


def _strike_one(scene, random, kinds, strike):
    while True:
        kind = random.choice(kinds)
        items = [{"kind": kind} | item for item in scene.tenant.list(kind) if not is_leaving(item)]
        if items:
            item = random.choice(items)
            try:
                strike(item, Reference.to(item).path)
                return str(Reference.to(item))
            except LocalError as error:
                if "404" not in str(error) and "409" not in str(error):
                    raise
        yield


def _delete_one(scene, random, kinds):
    def delete(item, path):
        _note_the_loss(scene, item)
        scene.tenant.api.call("DELETE", path, {"propagationPolicy": "Background"})

    return (yield from _strike_one(scene, random, kinds, delete))


def child_deleted(scene, random):
    return (yield from _delete_one(scene, random, (*CHILDREN, POLICY)))


def job_or_pod_deleted(scene, random):
    return (yield from _delete_one(scene, random, ("Job", "Pod")))


def engine_deleted(scene, random):
    return (yield from _delete_one(scene, random, ("LLMEngine",)))


def child_edited(scene, random):
    def edit(item, path):
        changes = [{"spec": {"selector": {labels.REVISION: "mistyped"}}}]
        if item["kind"] == "PodDisruptionBudget":
            changes = [{"spec": {"maxUnavailable": 0}}]
        elif item["kind"] == "Deployment":
            server, *others = item["spec"]["template"]["spec"]["containers"]
            containers = [server | {"env": [*server["env"], STRAY_VARIABLE]}, *others]
            changes = [{"spec": {"replicas": 0 if item["spec"]["replicas"] else 1}}]
            if STRAY_VARIABLE not in server["env"]:
                changes.append({"spec": {"template": {"spec": {"containers": containers}}}})
        elif not label(item, labels.REVISION):
            changes.append({"metadata": {"labels": {labels.MANAGED_BY: None}}})
        scene.tenant.api.call("PATCH", f"{path}?fieldManager=kubectl-edit", random.choice(changes))

    return (yield from _strike_one(scene, random, ("Deployment", "Service", "PodDisruptionBudget"), edit))


def _ask_for_a_new_engine(scene, random):
    made = {each["spec"]["plan"]["engine"]["maxBatchSize"] for each in scene.history.present("LLMEngine")}
    sizes = [size for size in BATCH_SIZES if size not in made] or BATCH_SIZES
    scene.team.edit("idle", {"engine": {"maxBatchSize": random.choice(sizes)}, "suspend": None})


def _writing_build(scene):
    """A build's pod, the id of its container, and the folder that it is filling."""
    keys = {each["metadata"]["name"]: each["spec"]["key"] for each in scene.history.ever("LLMEngine")}
    for pod in scene.history.present("Pod", "build"):
        for container in pod["status"].get("containerStatuses", []):
            if "running" in container["state"]:
                for folder in scene.store.writers(keys[label(pod, ENGINE)]):
                    return pod, container["containerID"].rpartition("/")[2], folder
    return None


def build_killed_mid_write(scene, random):
    """The stand-in writes in no time, so it is held, and half a file is put where it would write."""
    tenant = scene.tenant
    scene.standins.hold_builds(tenant.namespace)
    try:
        _ask_for_a_new_engine(scene, random)
        pod, container, folder = yield from _wait_for(lambda: _writing_build(scene))
        _note_the_loss(scene, {"kind": "Pod"} | pod)
        # Frozen first, so that it cannot tidy up before the SIGKILL.
        machines.signal_containers(tenant.cluster, pod["spec"]["nodeName"], "STOP", [container])
        scene.store.leave_half_an_engine(folder)
        name = pod["metadata"]["name"]
        tenant.kubectl("delete", "pod", name, "--grace-period=1", "--wait=false", "--ignore-not-found")
    finally:
        scene.standins.release(tenant.namespace)
    return name


def clean_up_raced(scene, random):
    """A deployment turns to an engine that is being evicted."""

    def evicting():
        marked = (each for each in scene.history.present("LLMEngine") if "evict" in each.get("status", {}))
        evictions = (((each["metadata"]["uid"], each["status"]["unusedSince"]), each) for each in marked)
        return next((pair for pair in evictions if pair[0] not in scene.raced), None)

    _ask_for_a_new_engine(scene, random)  # which may leave the last one unused
    eviction, engine = yield from _wait_for(evicting)
    scene.raced.add(eviction)
    yield from _pause(random.uniform(0, 2))
    size = engine["spec"]["plan"]["engine"]["maxBatchSize"]
    scene.team.edit(random.choice(("twin", "idle")), {"engine": {"maxBatchSize": size}, "suspend": None})
    return engine["metadata"]["name"]


# How many of each a deck has. Those that halt everything for many seconds are few.
WEIGHTS = {
    controller_killed: 3,
    controller_killed_after_a_write: 2,
    api_server_restarted: 1,
    watches_cut: 4,
    watch_silenced: 4,
    write_failed: 6,
    write_conflicted: 6,
    write_applied_but_failed: 6,
    child_deleted: 6,
    child_edited: 6,
    job_or_pod_deleted: 3,
    engine_deleted: 1,
    node_lost: 2,
    build_killed_mid_write: 5,
    clean_up_raced: 5,
}
