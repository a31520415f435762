"""`doctor` against a kubectl that answers from memory. test_planted_faults.py runs the real one."""

import copy
import functools
import json
import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from llm_operator.api import crds
from llm_operator.cli.doctor import reading
from llm_operator.cli.doctor.checks import gpus, version
from llm_operator.cli.doctor.checks.pod_security import ENFORCE
from llm_operator.cli.doctor.settings import Settings
from llm_operator.controller.starts import prepull
from llm_operator.local.installation import chart
from tests.standins import slices
from tests.standins.nodes import whole_gpu_node

ROOT = Path(__file__).parents[3]
OURS = {"app.kubernetes.io/name": "llm-operator", "app.kubernetes.io/instance": "llm-operator"}
DEFAULT = {"storageclass.kubernetes.io/is-default-class": "true"}
definitions = functools.cache(crds.definitions)


def item(name, namespace=None, labels=None, annotations=None, created="2020-01-01T00:00:00Z", **parts):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    scope = {"namespace": namespace} if namespace else {}
    return {"metadata": metadata | scope | {"creationTimestamp": created}, **parts}


def node(name="gpu-1", driver="590", kubelet="v1.34.3", **spec):
    labels, resources = whole_gpu_node(nvlink=True)
    labels = {key: driver if "driver" in key else value for key, value in labels.items()}
    status = {"allocatable": resources, "nodeInfo": {"kubeletVersion": kubelet}}
    return item(name, labels={key: value for key, value in labels.items() if value}, spec=spec, status=status)


def daemon_set(name, *containers, ready=3, wanted=3):
    template = {"metadata": {}, "spec": {"containers": containers or [{"name": "main"}]}}
    status = {"numberReady": ready, "desiredNumberScheduled": wanted}
    return item(name, "kube-system", spec={"template": template}, status=status)


def controller(*flags, namespace="llm-operator", platform="{}", ready=2, **status):
    container = {"name": "controller", "command": flags, "env": [{"name": "LLM_PLATFORM", "value": platform}]}
    template = {
        "metadata": {"labels": OURS | {"app.kubernetes.io/component": "controller"}},
        "spec": {"containers": [container]},
    }
    spec = {"replicas": 2, "selector": {"matchLabels": template["metadata"]["labels"]}, "template": template}
    return item("llm-operator", namespace, OURS, spec=spec, status={"readyReplicas": ready, **status})


def api_service(backend, available="True", group="custom.metrics.k8s.io"):
    namespace, name = backend.split("/")
    spec = {"group": group, "service": {"namespace": namespace, "name": name}}
    conditions = [{"type": "Available", "status": available, "message": "no endpoints"}]
    return item(f"v1.{group}", spec=spec, status={"conditions": conditions})


def storage_class(provisioner, name="standard", created="2020-01-01T00:00:00Z", **fields):
    return item(name, annotations=DEFAULT, created=created, provisioner=provisioner, **fields)


def claim(phase, name="llm-engines", mode="ReadWriteMany", of="standard", **metadata):
    spec = {"accessModes": [mode], "storageClassName": of}
    return item(name, "team", spec=spec, status={"phase": phase}, **metadata)


def deployment(status=None, **spec):
    return item("chat", "team", spec={"model": {"uri": "pvc://models/llama"}, **spec}, status=status or {})


def because(kind, reason):
    return {"conditions": [{"type": kind, "status": "False", "reason": reason}]}


class Cluster(dict):
    """Objects by their plural. It starts as a healthy cluster with no release."""

    def __init__(self):
        super().__init__(
            nodes=[node()],
            storageclasses=[storage_class("efs.csi.aws.com")],
            csidrivers=[item("efs.csi.aws.com")],
            daemonsets=[daemon_set("calico-node")],
            namespaces=[item(name, labels={ENFORCE: "restricted"}) for name in ("llm-operator", "team")],
            version="v1.34.3",
            forbidden=(),
        )
        self.commands = []

    def run(self, command, **_):
        self.commands.append(command)
        url = urlsplit(command[2].removeprefix("--raw="))
        answer = self._answer(url.path, {key: value for key, (value,) in parse_qs(url.query).items()})
        if isinstance(answer, str):
            raise subprocess.CalledProcessError(1, command, stderr=f"Error from server ({answer})".encode())
        return subprocess.CompletedProcess(command, 0, json.dumps(answer).encode())

    def _answer(self, path, query):
        if path == "/version":
            return {"gitVersion": self["version"]} if self["version"] else "Unauthorized"
        api, rest = re.fullmatch(r"/(?:api/v1|apis/([^/]+/[^/]+))/?(.*)", path).groups()
        if not rest:
            return {"resources": [{"name": name} for name in self[api]]} if api in self else "NotFound"
        namespace, plural, name = re.fullmatch(r"(?:namespaces/([^/]+)/)?([^/]+)/?(.*)", rest).groups()
        if plural in self["forbidden"] or (not namespace and f"all {plural}" in self["forbidden"]):
            return "Forbidden"
        wanted = dict(pair.split("=") for pair in query.get("labelSelector", "").split(",") if pair)
        items = [
            each
            for each in self.get(plural, [])
            if namespace in (None, each["metadata"].get("namespace"))
            and wanted.items() <= each["metadata"].get("labels", {}).items()
        ]
        if name:
            return next((each for each in items if each["metadata"]["name"] == name), "NotFound")
        start = int(query.get("continue", 0))
        end = start + int(query["limit"])
        return {"items": items[start:end], "metadata": {"continue": str(end) if end < len(items) else ""}}


@pytest.fixture
def api(monkeypatch):
    cluster = Cluster()
    monkeypatch.setattr("llm_operator.cli.common.kubectl.subprocess.run", cluster.run)
    monkeypatch.setattr(crds, "definitions", definitions)
    return cluster


@pytest.fixture
def doctor(api, run):
    def doctor(values=None, **changes):
        api.update(changes)
        result = run("doctor", "-o", "json", *["--values=-"] * bool(values), stdin=json.dumps(values))
        findings = json.loads(result.stdout)["findings"]
        assert result.exit_code == any(each["level"] == "error" for each in findings)
        assert all(each["fix"] for each in findings if each["level"] != "ok")
        return findings

    return doctor


def not_ok(findings):
    """Without the one finding that every cluster has until a deployment autoscales."""
    found = [f"{each['level']} {each['code']}" for each in findings if each["level"] != "ok"]
    return ", ".join(each for each in found if each != "unknown MetricsApiNotRegistered")


def installed(*flags, **options):
    return {"deployments": [controller(*flags, **options)], "customresourcedefinitions": definitions()}


def store(**values):
    return {"values": {"platform": {"store": values}}}


EBS, OTHER = storage_class("ebs.csi.aws.com"), storage_class("csi.example.com")
PRIVILEGED, IPC_LOCK = {"agent": {"privileged": True}}, {"platform": {"multiNode": {"ipcLock": True}}}
BARE = item("bare", labels={"nvidia.com/gpu.present": "true"}, status={"allocatable": {"cpu": "8"}})
OWN_API = "llm-operator/llm-operator-metrics-api"
MULTI_NODE = deployment({"plan": {"nodes": 2}})
LWS = {"leaderworkerset.x-k8s.io/v1": ["leaderworkersets"]}
DRA = {
    "nodes": [BARE],
    "resourceslices": slices.whole_slices("bare"),
    "deviceclasses": [item("gpu.nvidia.com")],
}
OPENSHIFT = {"security.openshift.io/v1": ["securitycontextconstraints"]}
BETA_DEFAULT = {"storageclass.beta.kubernetes.io/is-default-class": "true"}
ON_EBS = {"storageclasses": [EBS], "llmdeployments": [deployment()]}
CASES = [
    ("", {}),
    ("error KubernetesTooOld", {"version": "v1.29.15-eks-1"}),
    ("unknown VersionUnknown", {"version": "nightly"}),
    ("warning KubeletTooOld", {"nodes": [node(kubelet="v1.28.2")]}),
    ("warning NoGpus", {"nodes": []}),
    ("error GpusNotOffered", {"nodes": [BARE]}),
    ("warning GpusNotOffered", {"nodes": [BARE, node()]}),
    ("error DriverTooOld", {"nodes": [node(driver="470")]}),
    ("unknown DriverUnknown", {"nodes": [node(driver="")]}),
    ("warning GpusUnusable", {"nodes": [node(taints=[{"key": "team", "effect": "NoSchedule"}])]}),
    ("", DRA),
    ("error DeviceClassMissing", DRA | {"deviceclasses": []}),
    ("error GpusUnusable", DRA | {"resourceslices": slices.dynamic_mig_slices("bare", 2)[1:]}),
    ("warning SliceSkipped", DRA | {"nodes": [node()]}),
    ("unknown NotReadable", DRA | {"forbidden": ["resourceslices"]}),
    ("error NoDefaultStorageClass", {"storageclasses": []}),
    ("error StorageClassMissing", store(storageClassName="fast")),
    ("unknown BucketNotChecked", store(uri="s3://engines") | {"storageclasses": []}),
    ("error NoReadWriteMany", {"storageclasses": [EBS]}),
    ("", {"storageclasses": [EBS, storage_class("efs.csi.aws.com", "newer", "2021-01-01T00:00:00Z")]}),
    (
        "warning NoReadWriteMany",
        {
            "storageclasses": [EBS],
            "llmdeployments": [deployment()],
            "persistentvolumeclaims": [claim("Bound", mode="ReadWriteOnce")],
        },
    ),
    ("warning CsiDriverMissing", {"csidrivers": []}),
    ("unknown ProvisionerUnknown", {"storageclasses": [OTHER]}),
    ("", {"storageclasses": [OTHER], "persistentvolumeclaims": [claim("Bound", "any")]}),
    ("error ClaimUnbound", {"persistentvolumeclaims": [claim("Pending")]}),
    ("warning ClaimUnbound", {"persistentvolumeclaims": [claim("Pending", created="2999-01-01T00:00:00Z")]}),
    ("", {"persistentvolumeclaims": [claim("Pending", "models")]}),
    (
        "error ClaimUnbound",
        {"persistentvolumeclaims": [claim("Lost", "models")], "llmdeployments": [deployment()]},
    ),
    (
        "",
        {
            "persistentvolumeclaims": [claim("Pending")],
            "storageclasses": [storage_class("efs.csi.aws.com", volumeBindingMode="WaitForFirstConsumer")],
        },
    ),
    ("", installed() | {"apiservices": [api_service(OWN_API)]}),
    ("error ApiServiceUnavailable", installed() | {"apiservices": [api_service(OWN_API, "False")]}),
    ("warning ApiServiceUnavailable", {"apiservices": [api_service("a/b", "False", "example.com")]}),
    ("warning MetricsApiForeign", {"apiservices": [api_service("monitoring/adapter")]}),
    (
        "error MetricsApiWithdrawn",
        {"llmdeployments": [deployment(because("Autoscaling", "MetricsApiUnavailable"))]},
    ),
    ("warning NoMetricsApi", installed("--metrics-api-port=0")),
    (
        "error NoMetricsApi",
        installed("--metrics-api-port=0") | {"llmdeployments": [deployment(autoscaling={"maxReplicas": 2})]},
    ),
    ("error NoMetricsServer", {"llmdeployments": [deployment(autoscaling={"metrics": [{"type": "CPU"}]})]}),
    ("warning NetworkPoliciesOff", installed(platform='{"networkPolicies": {"enabled": false}}')),
    ("unknown NetworkPluginUnknown", {"daemonsets": [daemon_set("calico-node", ready=0, wanted=0)]}),
    ("warning NetworkPluginNotReady", {"daemonsets": [daemon_set("anetd", ready=2)]}),
    ("warning PoliciesNotEnforced", {"daemonsets": [daemon_set("kube-flannel-ds")]}),
    ("", {"daemonsets": [daemon_set("kube-flannel-ds", {"name": "kube-network-policies"})]}),
    ("warning PoliciesNotEnforced", {"daemonsets": [daemon_set("aws-node")]}),
    (
        "",
        {"daemonsets": [daemon_set("aws-node", {"name": "agent", "args": ["--enable-network-policy=true"]})]},
    ),
    ("", {"daemonsets": [daemon_set("aws-node"), daemon_set("cilium")]}),
    (
        "warning PoliciesNotEnforced",
        {
            "daemonsets": [daemon_set("cilium")],
            "configmaps": [item("cilium-config", "kube-system", data={"enable-policy": "never"})],
        },
    ),
    ("error AgentNotAdmitted", {"values": PRIVILEGED}),
    ("", {"values": {"agent": {"enabled": False, "driverHostPath": "/driver"}}}),
    ("unknown DefaultLevelUnknown", {"values": PRIVILEGED, "namespaces": []}),
    ("unknown SccNotChecked", {"values": PRIVILEGED, "namespaces": [], "security.openshift.io/v1": ["any"]}),
    ("error NamespaceMissing", {"values": {"watchNamespaces": ["team", "absent"]}}),
    ("warning TenantsUnrestricted", {"namespaces": [item("team")], "llmdeployments": [deployment()]}),
    ("warning IpcLockNotAdmitted", {"values": IPC_LOCK, "llmdeployments": [deployment()]}),
    ("error IpcLockNotAdmitted", LWS | {"values": IPC_LOCK, "llmdeployments": [MULTI_NODE]}),
    ("error CrdMissing", {"llmdeployments": [deployment(because("Planned", "LeaderWorkerSetMissing"))]}),
    ("error CrdMissing", {"values": {"gateway": {"httpRoute": {"enabled": True}}}}),
    (
        "error CrdMissing",
        {"values": {"monitoring": {"enabled": True}}, "monitoring.coreos.com/v1": ["podmonitors"]},
    ),
    ("error CrdsOwnedElsewhere", {"customresourcedefinitions": definitions()}),
    ("error OwnCrdsMissing", {"values": {"installCRDs": False}}),
    ("warning OtherReleases", {"deployments": [controller(namespace="ai")]}),
    ("unknown ValuesUnknown", installed(platform="?")),
    ("warning PodsNotReady", installed(ready=1)),
    ("", {"storageclasses": [item("efs", annotations=BETA_DEFAULT, provisioner="efs.csi.aws.com")]}),
    ("error NoReadWriteMany", {"storageclasses": [storage_class("kubernetes.io/gce-pd")]}),
    ("", {"storageclasses": [storage_class("kubernetes.io/azure-file")]}),
    ("error NoReadWriteMany", ON_EBS),
    ("warning NoReadWriteMany", ON_EBS | {"llmdeployments": [deployment(store={"uri": "s3://engines"})]}),
    ("warning NoReadWriteMany, unknown NotReadable", ON_EBS | {"forbidden": ["persistentvolumeclaims"]}),
    ("", OPENSHIFT | {"namespaces": [item("team")], "llmdeployments": [deployment()]}),
    ("unknown SccNotChecked", OPENSHIFT | {"values": IPC_LOCK}),
    ("unknown SccNotChecked", OPENSHIFT | {"values": {"platform": {"assignedUserIds": False}}}),
    ("", OPENSHIFT | {"values": {"platform": {"assignedUserIds": None}}}),
    ("", {"values": {"platform": {"assignedUserIds": False}}}),
    *(
        (
            "warning PoliciesNotEnforced",
            {
                "daemonsets": [daemon_set("cilium")],
                "configmaps": [item("cilium-config", "kube-system", data=data)],
            },
        )
        for data in ({"policy-audit-mode": "true"}, {"enable-k8s-networkpolicy": "false"})
    ),
]


@pytest.mark.parametrize(("expected", "changes"), CASES, ids=[expected or "ok" for expected, _ in CASES])
def test_a_fault_gives_its_finding_and_no_other(doctor, expected, changes):
    assert not_ok(doctor(**changes)) == expected


def test_it_never_advises_taking_the_crds_of_a_running_release(doctor):
    def fix(**changes):
        findings = doctor(customresourcedefinitions=definitions(), **changes)
        return next(each["fix"] for each in findings if each["code"] == "CrdsOwnedElsewhere")

    assert "--take-ownership" in fix()
    assert "--take-ownership" not in fix(deployments=[controller(namespace="ai")])


def test_a_second_release_in_the_namespace_cannot_install_the_first_ones_crds(api, run):
    owner = {f"meta.helm.sh/release-{key}": "llm-operator" for key in ("namespace", "name")}
    owned = [each | {"metadata": each["metadata"] | {"annotations": owner}} for each in definitions()]

    def codes():
        findings = json.loads(run("doctor", "-o", "json", "--release=second").stdout)["findings"]
        return {each["code"] for each in findings}

    api.update({"customresourcedefinitions": owned})
    assert "CrdsOwnedElsewhere" not in codes()
    api.update({"deployments": [controller()]})
    assert "CrdsOwnedElsewhere" in codes()


@pytest.mark.parametrize("own", [[], [controller()]], ids=["before an install", "after it"])
def test_another_releases_metrics_api_is_not_taken_for_an_adapter(doctor, own):
    api = api_service("ai/llm-operator-metrics-api")
    findings = doctor(deployments=[*own, controller(namespace="ai")], apiservices=[api])
    (foreign,) = (each for each in findings if each["code"] == "MetricsApiForeign")
    assert foreign["message"].startswith("The release ai/llm-operator serves")
    assert "on every release" in foreign["fix"]


def test_a_metrics_api_of_a_namespace_that_it_may_not_read_is_unknown(doctor):
    api = api_service("ai/llm-operator-metrics-api")
    findings = doctor(**installed(), apiservices=[api], forbidden=["all deployments"])
    assert not_ok(findings) == "unknown NotReadable"
    assert "PodsReady" in {each["code"] for each in findings}


@pytest.mark.parametrize(
    ("ours", "theirs", "level"),
    [
        (["team"], ["lab"], "ok"),
        (["team"], ["lab", "team"], "warning"),
        (["team"], [], "warning"),
        ([], ["lab"], "warning"),
    ],
)
def test_releases_may_share_a_cluster_but_no_namespace(doctor, ours, theirs, level):
    changes = installed(*(f"--watch-namespace={name}" for name in ours))
    flags = [f"--watch-namespace={name}" for name in theirs]
    changes["deployments"].append(controller(*flags, namespace="ai", ready=0))
    findings = {each["code"]: each for each in doctor(**changes)}
    assert findings["OtherReleases"]["level"] == level
    assert findings["OtherReleases"]["objects"] == ["ai/llm-operator"]
    assert findings["PodsReady"]["message"].startswith("All 2 pods")


def test_each_failed_pre_pull_is_a_warning_with_its_own_cause(doctor):
    def failed(image, labels):
        labels = labels | {"app.kubernetes.io/component": "prepull", "image": image}
        template = item(image, "llm-operator", annotations={"llmoperator.dev/image": image})
        template["metadata"]["uid"] = image
        template["template"] = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "image"}]}}
        status = {"numberReady": 0, "desiredNumberScheduled": 1}
        waiting = {"state": {"waiting": {"reason": "ErrImagePull", "message": f"no {image}"}}}
        pod = item(f"{image}-x", "llm-operator", labels, status={"containerStatuses": [waiting]})
        return prepull.daemon_set(template, {image: [{}]}) | {"status": status}, pod

    # A chart that has this one as a subchart gives its own pods the same instance label.
    sibling = OURS | {"app.kubernetes.io/name": "other"}
    daemon_sets, pods = zip(
        failed("vllm", OURS), failed("triton", OURS), failed("other", sibling), strict=True
    )
    findings = doctor(**installed(), daemonsets=[daemon_set("calico-node"), *daemon_sets], pods=pods)
    assert not_ok(findings) == "warning PodsNotReady, warning PodsNotReady"
    assert [each["message"] for each in findings if each["code"] == "PodsNotReady"] == [
        f"llm-operator/{image} has 0 of 1 pods ready. Pod {image}-x: ErrImagePull. no {image}"
        for image in ("vllm", "triton")
    ]


def test_crds_are_compared_by_their_fields(doctor):
    changed = copy.deepcopy(definitions())
    fields = changed[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"][
        "properties"
    ]
    fields["later"] = {}
    assert not_ok(doctor(**installed() | {"customresourcedefinitions": changed})) == "unknown CrdsNewer"
    del fields["suspend"]
    last = doctor()[-1]
    assert (last["code"], last["objects"]) == ("CrdsOutdated", ["LLMDeployment.spec.suspend"])


def test_a_pod_that_is_not_ready_shows_its_cause(doctor):
    waiting = {"state": {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}}
    labels = OURS | {"app.kubernetes.io/component": "controller"}
    pod = item("llm-operator-x", "llm-operator", labels, status={"containerStatuses": [waiting]})
    (error,) = (each for each in doctor(**installed(ready=0), pods=[pod]) if each["level"] == "error")
    assert error["message"].endswith("0 of 2 pods ready. Pod llm-operator-x: ImagePullBackOff. not found")


@pytest.mark.parametrize(
    ("plural", "check"),
    [
        ("nodes", "gpus"),
        ("storageclasses", "storage"),
        ("persistentvolumeclaims", "storage"),
        ("csidrivers", "storage"),
        ("daemonsets", "pod-security"),
        ("deployments", "pod-security"),
        ("apiservices", "metrics-api"),
        ("daemonsets", "network"),
        ("namespaces", "pod-security"),
        ("llmdeployments", "metrics-api"),
        ("llmdeployments", "optional-crds"),
        ("deployments", "release"),
        ("customresourcedefinitions", "release"),
    ],
)
def test_what_it_may_not_read_is_unknown(doctor, plural, check):
    findings = doctor(**installed(), forbidden=[plural])
    assert set(not_ok(findings).split(", ")) == {"unknown NotReadable"}
    assert any(
        (each["check"], each["code"]) == (check, "NotReadable") and plural in each["fix"] for each in findings
    )


def test_its_own_metrics_api_is_not_foreign_if_the_release_is_unread(doctor):
    findings = doctor(**installed(), apiservices=[api_service(OWN_API)], forbidden=["deployments"])
    assert set(not_ok(findings).split(", ")) == {"unknown NotReadable"}


def test_it_finds_workloads_that_argo_cd_has_relabelled(doctor):
    changes = installed(ready=0)
    changes["deployments"][0]["metadata"]["labels"] = OURS | {"app.kubernetes.io/instance": "application"}
    assert not_ok(doctor(**changes)) == "error PodsNotReady"


def test_a_release_with_a_fixed_user_needs_an_scc_on_openshift(doctor):
    changes = installed()
    changes["deployments"][0]["spec"]["template"]["spec"]["securityContext"] = {"runAsUser": 1000}
    assert not_ok(doctor(**changes | OPENSHIFT)) == "unknown SccNotChecked"


def test_it_lists_only_the_namespaces_that_the_release_watches(doctor):
    forbidden = ["all persistentvolumeclaims", "all llmdeployments"]
    findings = doctor(
        **installed("--watch-namespace=team"), forbidden=forbidden, persistentvolumeclaims=[claim("Lost")]
    )
    assert not_ok(findings) == "error ClaimUnbound"


def test_it_only_gets_and_reads_no_secret(api, run):
    api.update(installed(ready=0), daemonsets=[daemon_set("cilium")])
    run("doctor", "--context=staging")
    assert len(api.commands) > 20
    for program, verb, path, *rest in api.commands:
        assert (program, verb, rest) == ("kubectl", "get", ["--context=staging"])
        assert path.startswith("--raw=/")
        assert "secrets" not in path


def test_many_nodes_are_read_in_pages_and_reported_once(api, run, monkeypatch):
    monkeypatch.setattr(reading, "PAGE_SIZE", 100)
    api["nodes"] = [node(f"gpu-{number:03}", driver="470" if number else "590") for number in range(250)]
    text = " ".join(run("doctor").output.split())
    assert sum("/nodes?" in command[2] for command in api.commands) == 3
    assert text.count("has NVIDIA driver 470") == 1
    assert "Affects: gpu-001, gpu-002, gpu-003, gpu-004, gpu-005 and 244 more Fix: Upgrade the driver" in text


def test_strict_fails_on_what_cannot_be_known(api, run):
    assert [run("doctor", *flags).exit_code for flags in ([], ["--strict"])] == [0, 1]
    api.update(installed(), apiservices=[api_service(OWN_API)])
    assert run("doctor", "--strict").exit_code == 0


def test_without_a_cluster_nothing_is_checked(api, run):
    api["version"] = None
    result = run("doctor")
    assert (result.exit_code, result.stdout, len(api.commands)) == (2, "", 1)
    assert re.search(r"No cluster was checked.*Unauthorized.*--context", result.stderr, re.S)


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ("agent: {privileged: 'yes'}", "agent.privileged must be true or false"),
        ("monitoring: true", "monitoring must be a mapping"),
        ("watchNamespaces: [a/b]", "watchNamespaces: 'a/b' is not a namespace"),
        ("platform: {store: {sise: 1Gi}}", "platform.store.sise"),
    ],
)
def test_bad_values_are_refused_before_the_cluster_is_read(api, run, values, error):
    result = run("doctor", "--values=-", stdin=values)
    assert (result.exit_code, api.commands) == (2, [])
    assert error in result.stderr


def test_its_constants_are_the_charts():
    values, about = (yaml.safe_load((chart() / name).read_text()) for name in ("values.yaml", "Chart.yaml"))
    assert about["kubeVersion"] == ">={}.{}.0-0".format(*version.OLDEST)
    assert values["controller"]["metricsApiPort"] == Settings.metrics_api_port
    affinity = values["agent"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    terms = [term["matchExpressions"][0] for term in affinity["nodeSelectorTerms"]]
    assert {each["key"]: each.get("values", [None])[0] for each in terms} == gpus.HARDWARE_LABELS


def test_the_manual_lists_every_code():
    source = "".join(path.read_text() for path in Path(reading.__file__).parent.rglob("*.py"))
    codes = set(re.findall(r'"((?:[A-Z][a-z]+){2,})"(?:,| if| else)', source))
    kubernetes = {"LeaderWorkerSet", "WaitForFirstConsumer"}
    manual = (ROOT / "docs/reference/cli.md").read_text()
    assert len(codes) > 40
    assert {code for code in codes - kubernetes if f"`{code}`" not in manual} == set()
