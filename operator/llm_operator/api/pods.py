"""The few pod settings that users may choose. A whole pod schema would make the CRD too large to apply."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import Field, WithJsonSchema

from llm_operator.api import labels
from llm_operator.api.quantities import parse_quantity
from llm_operator.api.schema import GROUP, QUANTITY, SUBDOMAIN, LabelValue, ObjectName, Rule, Schema, Text

Quantity = Annotated[
    Annotated[int, Field(ge=0, lt=2**63)] | Annotated[str, Field(pattern=QUANTITY, max_length=32)],
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": QUANTITY, "maxLength": 32, "minimum": 0}),
]

# These would reach other tenants' GPUs, or change which programs and files the operator's containers use.
_RESERVED_VARIABLE = (
    "^(NVIDIA_.*|CUDA_VISIBLE_DEVICES|CUDA_MPS_.*|LLM_.*|LD_.*|PYTHON.*|PATH|HOME|ENV|BASH_ENV"
    "|HF_HUB_OFFLINE|TRANSFORMERS_OFFLINE)$"
)
# The platform team may set these. They name files, folders and plug-ins, or control how MPI ranks are started.
_PLATFORM_VARIABLE = (
    "^(.*_(DIR|DIRS|DIRECTORY|FILE|HOME|ROOT|PREFIX|PLUGIN|PLUGINS|CA_BUNDLE)|.*PATH|TMPDIR|TMP|TEMP"
    "|SSLKEYLOGFILE|NETRC|HOSTALIASES|CC|CXX"
    "|HF_.*_CACHE|TRANSFORMERS_CACHE|(OMPI|OPAL|PMIX|PRTE|LWS|OPENSSL|DOCKER_RESOURCE)_.*)$"
)
# Container runtimes, their plug-ins and Istio's injector give a pod the devices, folders or image that these name.
_RESERVED_ANNOTATION = (
    "^(([^/]*[.])?(cdi[.]k8s[.]io|nri[.]io|noderesource[.]dev|devices[.]gke[.]io)(/.*)?"
    "|io[.]kubernetes[.]cri-o[.]Devices|sidecar[.]istio[.]io/(proxyImage|userVolume|userVolumeMount))$"
)
_KEY = f"^({SUBDOMAIN}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?$"
_LONGEST_KEY = 253
MAX_TOLERATIONS = 32
_RESERVED_LABELS = [labels.MANAGED_BY, labels.COMPONENT]


def keys_rule(field: str, attribute: str) -> Rule:
    return Rule(
        f"{field} has a key that is not a valid Kubernetes label key, such as example.com/name",
        f"!has(self.{field}) || self.{field}.all(key, key.size() <= {_LONGEST_KEY} && key.matches('{_KEY}'))",
        lambda settings: all(
            len(key) <= _LONGEST_KEY and re.fullmatch(_KEY, key) for key in getattr(settings, attribute)
        ),
    )


def _within_limit_rule(name: str) -> Rule:
    request, limit = (f"self.{part}.{name.replace('-', '__dash__')}" for part in ("requests", "limits"))

    def holds(resources: "Resources") -> bool:
        wanted, most = resources.requests.to_json().get(name), resources.limits.to_json().get(name)
        return wanted is None or most is None or parse_quantity(wanted) <= parse_quantity(most)

    return Rule(
        f"requests.{name} must not exceed limits.{name}",
        f"!(has(self.requests) && has(self.limits) && has({request}) && has({limit}))"
        f" || !quantity(string({request})).isGreaterThan(quantity(string({limit})))",
        holds,
    )


class Amounts(Schema):
    cpu: Quantity | None = Field(None, description="CPU, such as 2 or 500m.")
    memory: Quantity | None = Field(None, description="Memory, such as 64Gi.")
    ephemeral_storage: Quantity | None = Field(
        None, alias="ephemeral-storage", description="Local disk, such as 200Gi."
    )


class Resources(Schema):
    """Overrides the planned CPU, memory and disk. GPUs are set in spec.gpu."""

    requests: Amounts = Field(
        Amounts.model_construct(), description="Requests for cpu, memory and ephemeral-storage."
    )
    limits: Amounts = Field(
        Amounts.model_construct(), description="Limits on cpu, memory and ephemeral-storage."
    )

    rules = tuple(_within_limit_rule(name) for name in ("cpu", "memory", "ephemeral-storage"))


class KeyReference(Schema):
    name: ObjectName = Field(description="Name of the Secret or ConfigMap.")
    key: str = Field(
        max_length=253,
        pattern=r"^[-._a-zA-Z0-9]+$",
        description="The key in it: letters, digits, '-', '_' and '.'.",
    )


class ValueSource(Schema):
    """Reads the value from a secretKeyRef or a configMapKeyRef, as in a container."""

    secret_key_ref: KeyReference | None = Field(None, description="A key of a Secret.")
    config_map_key_ref: KeyReference | None = Field(None, description="A key of a ConfigMap.")

    rules = (
        Rule(
            "set one of secretKeyRef and configMapKeyRef",
            "has(self.secretKeyRef) != has(self.configMapKeyRef)",
            lambda source: bool(source.secret_key_ref) != bool(source.config_map_key_ref),
        ),
    )


class Variable(Schema):
    name: str = Field(
        max_length=128,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*$",
        description="Name of the variable: letters, digits and '_', not starting with a digit.",
    )
    value: Text | None = Field(None, description="The literal value. $(NAME) is not expanded.")
    value_from: ValueSource | None = None

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "set value or valueFrom, not both",
            "!(has(self.value) && has(self.valueFrom))",
            lambda variable: variable.value is None or variable.value_from is None,
        ),
        Rule(
            "name is reserved: the operator sets the variables that choose GPUs, programs and libraries",
            f"!self.name.matches('{_RESERVED_VARIABLE}')",
            lambda variable: not re.fullmatch(_RESERVED_VARIABLE, variable.name),
        ),
    )


class TenantVariable(Variable):
    rules = (
        *Variable.rules,
        Rule(
            "name is reserved: variables that name a file, a folder or a plug-in, and those of MPI,"
            " are for the chart's transfers.env and multiNode.env",
            f"!self.name.matches('{_PLATFORM_VARIABLE}')",
            lambda variable: not re.fullmatch(_PLATFORM_VARIABLE, variable.name),
        ),
    )


class Toleration(Schema):
    key: str | None = Field(
        None, max_length=_LONGEST_KEY, pattern=_KEY, description="The taint's key, such as example.com/name."
    )
    operator: Literal["Equal", "Exists"] | None = Field(
        None, description="Equal compares the value, and Exists ignores it."
    )
    value: LabelValue | None = Field(None, description="The taint's value, in the format of a label value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = Field(
        None, description="The taint's effect. Default: any."
    )
    toleration_seconds: int | None = Field(
        None, ge=0, le=2**31 - 1, description="How long a NoExecute taint is tolerated."
    )

    rules = (
        Rule(
            "operator Exists takes no value, and any other needs a key",
            "has(self.operator) && self.operator == 'Exists' ? !has(self.value) || self.value == '' : has(self.key)",
            lambda toleration: not toleration.value if toleration.operator == "Exists" else toleration.key,
        ),
        Rule(
            "tolerationSeconds needs effect NoExecute",
            "!has(self.tolerationSeconds) || (has(self.effect) && self.effect == 'NoExecute')",
            lambda toleration: toleration.toleration_seconds is None or toleration.effect == "NoExecute",
        ),
    )


class Scratch(Schema):
    """An ephemeral volume for the pod's working directory, instead of the node's disk."""

    storage_class_name: ObjectName = Field(description="Name of the volume's StorageClass.")
    size: str | None = Field(
        None,
        max_length=32,
        pattern=QUANTITY,
        description="Size of the volume, such as 200Gi. Default: as planned.",
    )


class Placement(Schema):
    env: list[TenantVariable] = Field([], max_length=32, description="Environment variables.")
    node_selector: dict[str, LabelValue] = Field(
        {}, max_length=32, description="Labels that nodes must have."
    )
    tolerations: list[Toleration] = Field(
        [],
        max_length=MAX_TOLERATIONS,
        description="Tolerations, as in a pod. Pods with a GPU already tolerate nvidia.com/gpu.",
    )
    labels: dict[str, LabelValue] = Field({}, max_length=32, description="Extra pod labels.")
    annotations: dict[str, Text] = Field({}, max_length=32, description="Extra pod annotations.")
    priority_class_name: ObjectName | None = Field(None, description="Name of the pods' PriorityClass.")
    runtime_class_name: ObjectName | None = Field(None, description="Name of the pods' RuntimeClass.")
    scheduler_name: ObjectName | None = Field(None, description="Name of the pods' scheduler.")
    scratch: Scratch | None = None

    rules = (
        keys_rule("nodeSelector", "node_selector"),
        keys_rule("labels", "labels"),
        keys_rule("annotations", "annotations"),
        Rule(
            "annotations must not hold keys that add devices, volumes or images, such as cdi.k8s.io/*;"
            " ask for GPUs in spec.gpu",
            f"!has(self.annotations) || !self.annotations.exists(key, key.matches('{_RESERVED_ANNOTATION}'))",
            lambda pod: not any(re.fullmatch(_RESERVED_ANNOTATION, key) for key in pod.annotations),
        ),
        Rule(
            f"labels must not hold {GROUP}/*, {' or '.join(_RESERVED_LABELS)}: the operator sets those",
            f"!has(self.labels) || !self.labels.exists(key, key.startsWith('{GROUP}/') || key in {_RESERVED_LABELS})",
            lambda pod: not any(key.startswith(f"{GROUP}/") or key in _RESERVED_LABELS for key in pod.labels),
        ),
    )


class ContainerResources(Schema):
    """Overrides the planned CPU, memory and disk. GPUs are set in spec.gpu."""

    server: Resources = Field(
        Resources.model_construct(), description="Resources of the server container, which runs the model."
    )
    frontend: Resources = Field(
        Resources.model_construct(),
        description="Resources of the frontend container, which serves the OpenAI API.",
    )


class PodSettings(Placement):
    """Settings of the serving pods. `env` goes to the server container."""

    resources: ContainerResources = ContainerResources.model_construct()


class BuildSettings(Placement):
    """Settings of the Jobs that inspect, fetch, quantize and build. They also get spec.pod's tolerations,
    and its runtimeClassName unless one is set here.
    """

    resources: Resources = Field(
        Resources.model_construct(),
        description="Overrides the planned CPU, memory and disk of the quantize and build Jobs.",
    )
    timeout_seconds: int = Field(
        14400,
        ge=1,
        le=7 * 86400,
        description="Timeout of one Job. Time spent waiting to be scheduled does not count.",
    )


class SecretReference(Schema):
    name: ObjectName = Field(description="Name of a Secret in the pod's namespace.")
