"""The release's own health: its CRDs and its pods."""

from collections.abc import Iterator

from llm_operator.api import crds
from llm_operator.api.schema import Object
from llm_operator.cli.doctor.facts import Facts, Finding, Release, Unread, name_of, names_of, pod_counts
from llm_operator.cli.doctor.settings import component_of
from llm_operator.controller.decisions.pod_status import condition_of
from llm_operator.controller.starts import prepull

_UPGRADE = "Run `helm upgrade` with this version's chart on the release that has installCRDs."


def check(facts: Facts) -> Iterator[Finding]:
    release = facts.release
    if isinstance(release.controller, Unread):
        yield release.controller.finding("whether a release is installed, and with which values")
        return
    if release.controller is None:
        yield Finding("ok", "NotInstalled", f"No such release is in namespace {release.namespace} yet.")
    else:
        yield from _pods(release)
    if release.others:
        yield _others(release, facts.settings.watch_namespaces)
    if not release.has_readable_settings:
        message = "This version cannot read the release's settings, so the checks used the chart's defaults."
        yield Finding(
            "unknown", "ValuesUnknown", message, "Give the output of `helm get values -o yaml` as --values."
        )
    if isinstance(facts.crds, Unread):
        yield facts.crds.finding("whether the operator's CRDs are current")
    elif release.controller or not facts.settings.installs_crds:
        yield from _crds(facts.crds)
    elif foreign := [each for each in facts.crds if _is_foreign(each, release)]:
        message = "The operator's CRDs exist, and do not belong to this release, so Helm refuses to install."
        # Helm could no longer upgrade a running release whose CRDs were taken over.
        advice = (
            "check that release with --namespace and --release"
            if release.others
            else "install with --take-ownership"
        )
        fix = f"Set installCRDs to false, or {advice}."
        yield Finding("error", "CrdsOwnedElsewhere", message, fix, names_of(foreign))


def _others(release: Release, watched: tuple[str, ...]) -> Finding:
    overlapping = sorted(
        name for name, theirs in release.others.items() if not (watched and theirs) or {*watched} & {*theirs}
    )
    if not overlapping:
        message = "Other releases watch other namespaces, and were not checked."
        return Finding("ok", "OtherReleases", message, objects=tuple(sorted(release.others)))
    message = (
        "Other releases watch some of the same namespaces, so two controllers would manage their deployments."
    )
    fix = "Give each release its own watchNamespaces. To check one of them, use --namespace and --release."
    return Finding("warning", "OtherReleases", message, fix, tuple(overlapping))


def _is_foreign(definition: Object, release: Release) -> bool:
    annotations = definition["metadata"].get("annotations", {})
    namespace, name = (annotations.get(f"meta.helm.sh/release-{key}") for key in ("namespace", "name"))
    return namespace != release.namespace or f"{namespace}/{name}" in release.others


def _fields(schema: Object, path: str = "") -> Iterator[str]:
    for name, child in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _fields(child, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _fields(schema[key], path)
    yield from (f"{path}={value}" for value in schema.get("enum", []))


def _fields_of(definitions: list[Object]) -> set[str]:
    """The API server rewrites parts of a schema, so only its fields and their allowed values are compared."""
    return {
        field
        for each in definitions
        for version in each["spec"]["versions"]
        for field in _fields(version["schema"]["openAPIV3Schema"], each["spec"]["names"]["kind"])
    }


def _crds(installed: list[Object]) -> Iterator[Finding]:
    ours, present = crds.definitions(), names_of(installed)
    if missing := tuple(name for name in names_of(ours) if name not in present):
        yield Finding("error", "OwnCrdsMissing", "CRDs of the operator are not installed.", _UPGRADE, missing)
    wanted, found = _fields_of([each for each in ours if name_of(each) in present]), _fields_of(installed)
    if lacking := tuple(sorted(wanted - found)):
        message = "The CRDs lack fields of this version of llm-operator, which the API server then rejects or drops."
        fix = f"{_UPGRADE} If the release is meant to be older, run its own version of doctor."
        yield Finding("error", "CrdsOutdated", message, fix, lacking)
    elif found - wanted:
        message = "The CRDs are newer than this version of llm-operator."
        yield Finding("unknown", "CrdsNewer", message, "Run the release's own version of doctor.")
    elif not missing:
        yield Finding("ok", "CrdsCurrent", "The CRDs have every field of this version.")


def _pods(release: Release) -> Iterator[Finding]:
    yield from (each.finding("whether all of the release's pods are ready") for each in release.unread)
    faults = [fault for each in release.workloads if (fault := _fault(each, release))]
    yield from faults
    if not faults and not release.unread:
        count = sum(pod_counts(each)[0] for each in release.workloads)
        yield Finding("ok", "PodsReady", f"All {count:,} pods of the release are ready.")


def _fault(workload: Object, release: Release) -> Finding | None:
    (ready, wanted), component = pod_counts(workload), component_of(workload)
    name = name_of(workload)
    if not wanted and component in ("controller", "gateway"):
        return Finding(
            "error", "PodsNotReady", f"{name} is scaled to zero.", "Restore it with `helm upgrade`."
        )
    if ready >= wanted:
        return None
    selector = workload["spec"]["selector"].get("matchLabels", {}).items()
    pods = [each for each in release.pods if selector <= each["metadata"]["labels"].items()]
    refusal = condition_of(workload, "ReplicaFailure").get("message")
    cause = refusal or next((cause for pod in pods for cause in _causes(pod)), "")
    return Finding(
        # A failed pre-pull holds up no deployment.
        "warning" if ready or component == prepull.COMPONENT else "error",
        "PodsNotReady",
        f"{name} has {ready:,} of {wanted:,} pods ready. {cause}".strip(),
        f"Read `kubectl events -n {release.namespace} --types=Warning`, and the pods' logs.",
    )


def _causes(pod: Object) -> Iterator[str]:
    name, scheduled = pod["metadata"]["name"], condition_of(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        yield f"Pod {name} is not scheduled: {scheduled.get('message', '')}"
    for container in pod.get("status", {}).get("containerStatuses", []):
        if waiting := container.get("state", {}).get("waiting"):
            yield f"Pod {name}: {waiting.get('reason', 'Waiting')}. {waiting.get('message', '')}"
