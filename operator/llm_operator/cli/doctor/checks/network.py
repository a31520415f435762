"""Whether NetworkPolicies are enforced. No API says so, so it goes by the network plugin's DaemonSet."""

from collections.abc import Iterator

from llm_operator.api.schema import Object
from llm_operator.cli.doctor.facts import Facts, Finding, Unread, known, name_of, pod_counts

# By the name of a DaemonSet, or of a container that another plugin's DaemonSet carries.
_ENFORCING = {
    "calico-node": "Calico",
    "cilium": "Cilium",
    "anetd": "GKE Dataplane V2",
    "azure-npm": "Azure Network Policy Manager",
    "antrea-agent": "Antrea",
    "ovnkube-node": "OVN-Kubernetes",
    "kube-network-policies": "kube-network-policies",
}
# The value that stops enforcement, and the one that restores it.
_CILIUM_SWITCHES = {
    "enable-policy": ("never", "default"),
    "enable-k8s-networkpolicy": ("false", "true"),
    "policy-audit-mode": ("true", "false"),
}
_EXPOSURE = "The pods still authenticate callers of their API, but their other ports are open to every pod."


def check(facts: Facts) -> Iterator[Finding]:
    if not facts.settings.platform.network_policies.enabled:
        message = "NetworkPolicies and caller authentication are off, so any pod can call any deployment."
        yield Finding(
            "warning", "NetworkPoliciesOff", message, "Set platform.networkPolicies.enabled to true."
        )
        return
    if isinstance(facts.daemon_sets, Unread):
        yield facts.daemon_sets.finding("whether NetworkPolicies are enforced")
        return
    # A DaemonSet that selects no node enforces nothing.
    running = [each for each in facts.daemon_sets if pod_counts(each)[1]]
    verdicts = [verdict for each in running if (verdict := _verdict(each, facts))]
    # One plugin may route while another enforces.
    verdicts.sort(key=lambda each: (each.code == "PoliciesNotEnforced", each.level != "ok"))
    yield next(iter(verdicts), None) or Finding(
        "unknown",
        "NetworkPluginUnknown",
        "Cannot tell whether NetworkPolicies are enforced: no DaemonSet is of a plugin that doctor knows.",
        "Check the plugin's documentation, or test that a policy which denies all ingress blocks a connection.",
    )


def _verdict(daemon_set: Object, facts: Facts) -> Finding | None:
    name, containers = daemon_set["metadata"]["name"], daemon_set["spec"]["template"]["spec"]["containers"]
    words = {word for each in containers for word in (*each.get("command", []), *each.get("args", []))}
    if name == "cilium":
        if isinstance(facts.cilium_config, Unread):
            return facts.cilium_config.finding("whether Cilium enforces NetworkPolicies")
        for key, (off, on) in _CILIUM_SWITCHES.items():
            if any(each.get("data", {}).get(key) == off for each in known(facts.cilium_config)):
                return _ignoring("Cilium", f"Set {key} to {on} in the ConfigMap cilium-config.")
    for each in (name, *(container["name"] for container in containers)):
        if each in _ENFORCING:
            return _enforcing(_ENFORCING[each], daemon_set)
    if name == "aws-node":
        if "--enable-network-policy=true" in words:
            return _enforcing("Amazon VPC CNI", daemon_set)
        return _ignoring("Amazon VPC CNI", "Set enableNetworkPolicy to true in the vpc-cni add-on.")
    if name == "kube-router" and "--run-firewall=true" in words:
        return _enforcing("kube-router", daemon_set)
    if name == "kube-router" and "--run-firewall=false" in words:
        return _ignoring("kube-router", "Run it with --run-firewall=true.")
    if name == "kube-flannel-ds":
        return _ignoring("Flannel", "Set netpol.enabled in Flannel's chart, or add Calico for policies.")
    return None


def _enforcing(plugin: str, daemon_set: Object) -> Finding:
    ready, wanted = pod_counts(daemon_set)
    if ready < wanted:
        message = f"{plugin} enforces NetworkPolicies, but only {ready:,} of its {wanted:,} pods are ready."
        return Finding(
            "warning", "NetworkPluginNotReady", message, f"Repair the DaemonSet {name_of(daemon_set)}."
        )
    message = f"{plugin} enforces NetworkPolicies, going by the DaemonSet {name_of(daemon_set)}."
    return Finding("ok", "PoliciesEnforced", message)


def _ignoring(plugin: str, fix: str) -> Finding:
    message = f"{plugin} does not enforce NetworkPolicies as it is set up. {_EXPOSURE}"
    return Finding("warning", "PoliciesNotEnforced", message, fix)
