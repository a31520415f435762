"""The Pod Security levels of the release's and the tenants' namespaces, against what their pods need."""

from collections.abc import Iterator

from llm_operator.cli.doctor.facts import OPENSHIFT, Facts, Finding, Unread, known
from llm_operator.controller.decisions.snapshot import lookup

ENFORCE = "pod-security.kubernetes.io/enforce"
_LIMITING = ("baseline", "restricted")


def check(facts: Facts) -> Iterator[Finding]:
    if isinstance(facts.namespaces, Unread):
        yield facts.namespaces.finding("which Pod Security levels apply")
        return
    levels = {
        each["metadata"]["name"]: lookup(each, "metadata", "labels", ENFORCE) for each in facts.namespaces
    }
    yield _of_release(facts, levels.get(facts.release.namespace))
    yield from _of_openshift(facts)
    watched = facts.settings.watch_namespaces
    if absent := tuple(name for name in watched if name not in levels):
        message = "watchNamespaces lists namespaces that do not exist, so Helm fails."
        yield Finding(
            "error", "NamespaceMissing", message, "Create them, or remove them from the list.", absent
        )
    if not watched and isinstance(facts.deployments, Unread):
        yield facts.deployments.finding("which namespaces are tenants'")
    tenants = {*watched, *(each["metadata"]["namespace"] for each in known(facts.deployments))}
    yield from _of_tenants(facts, {name: levels[name] for name in sorted(tenants) if name in levels})


def _of_release(facts: Facts, level: object) -> Finding:
    namespace = facts.release.namespace
    if facts.release.unread_agent:
        return facts.release.unread_agent.finding("whether the agent is privileged or mounts a hostPath")
    if not facts.settings.agent_needs_host:
        return Finding("ok", "ReleaseAdmitted", "The release's pods meet every Pod Security level.")
    need = "The agent is privileged or mounts a hostPath"
    fix = f"kubectl label --overwrite namespace {namespace} {ENFORCE}=privileged"
    if level in _LIMITING:
        return Finding(
            "error", "AgentNotAdmitted", f"{need}, and namespace {namespace} enforces {level}.", fix
        )
    if isinstance(openshift := facts.apis[OPENSHIFT], Unread):
        return openshift.finding("whether the agent needs one of OpenShift's security context constraints")
    if openshift:
        message = (
            f"{need}. On OpenShift that takes a security context constraint, which doctor does not check."
        )
        return Finding("unknown", "SccNotChecked", message, "Let its ServiceAccount use the privileged SCC.")
    if level is None:
        message = f"{need}. Namespace {namespace} sets no level, and no API shows the cluster's default."
        return Finding("unknown", "DefaultLevelUnknown", message, fix)
    return Finding("ok", "ReleaseAdmitted", f"{need}, which namespace {namespace} allows.")


def _is_openshift(facts: Facts) -> bool:
    served = facts.apis[OPENSHIFT]
    return not isinstance(served, Unread) and bool(served)


def _of_openshift(facts: Facts) -> Iterator[Finding]:
    if not _is_openshift(facts):
        return
    unchecked = "On OpenShift that takes a security context constraint, which doctor does not check."
    if facts.settings.has_fixed_user:
        fix = "Set platform.assignedUserIds to true, or let the pods' ServiceAccounts use the nonroot-v2 SCC."
        yield Finding("unknown", "SccNotChecked", f"Pods run as user 1000. {unchecked}", fix)
    if facts.settings.platform.multi_node.ipc_lock:
        fix = "Let tenants' ServiceAccounts use an SCC that allows IPC_LOCK and has MustRunAsRange."
        yield Finding("unknown", "SccNotChecked", f"Multi-node pods add IPC_LOCK. {unchecked}", fix)


def _of_tenants(facts: Facts, levels: dict[str, object]) -> Iterator[Finding]:
    limited = tuple(name for name, level in levels.items() if level in _LIMITING)
    others = tuple(name for name, level in levels.items() if level not in _LIMITING)
    if facts.settings.platform.multi_node.ipc_lock and limited:
        grouped = {
            each["metadata"]["namespace"]
            for each in known(facts.deployments)
            if lookup(each, "status", "plan", "nodes") not in (None, 1)
        }
        yield Finding(
            "error" if grouped & {*limited} else "warning",
            "IpcLockNotAdmitted",
            "platform.multiNode.ipcLock adds IPC_LOCK to multi-node pods, which tenants' namespaces forbid.",
            f"Label those that run multi-node deployments {ENFORCE}=privileged, or turn ipcLock off.",
            limited,
        )
    elif limited:
        yield Finding("ok", "TenantsAdmitted", f"Tenants' namespaces that enforce a level: {len(limited):,}.")
    # OpenShift confines pods by security context constraints, and needs no label for it.
    if others and not _is_openshift(facts):
        message = (
            "Tenants' namespaces enforce no level by label, so whoever creates pods there may reach the node."
        )
        fix = f"Label them {ENFORCE}=restricted, unless multi-node pods there need IPC_LOCK."
        yield Finding("warning", "TenantsUnrestricted", message, fix, others)
