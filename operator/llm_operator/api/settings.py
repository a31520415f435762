"""Platform settings for all tenants. The chart passes its `platform` values on unchanged."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from llm_operator.api.peers import NetworkPolicies
from llm_operator.api.plan import Backend, Image
from llm_operator.api.pods import SecretReference, Toleration, Variable, keys_rule
from llm_operator.api.schema import QUANTITY, LabelValue, Namespace, ObjectName, Rule, Schema, Text
from llm_operator.api.sources import Store

VARIABLE = "LLM_PLATFORM"
LARGEST_NVLINK_GROUP = 16
_TRITON_IMAGE = "nvcr.io/nvidia/tritonserver:{}-trtllm-python-py3"
Architecture = Literal["amd64", "arm64"]
Architectures = Annotated[list[Architecture], Field(min_length=1, max_length=2)]


class RuntimeImage(Schema):
    backend: Backend = Field(description="The backend that the image runs.")
    image: Image = Field(description="The image, with its tag or digest.")
    min_driver: int | None = Field(
        None, ge=1, le=9999, description="Minimum major version of the NVIDIA driver, such as 580."
    )
    forward_compatible_drivers: list[Annotated[int, Field(ge=400, le=9999)]] = Field(
        [],
        max_length=16,
        description="Older driver branches on which data-centre GPUs can run the image through CUDA forward"
        " compatibility.",
    )
    architectures: Architectures = Field(
        [*get_args(Architecture)], description="The CPU architectures that it is built for. Default: both."
    )


def _default_images() -> list[RuntimeImage]:
    return [
        # CUDA 13.1. The branches are those in the ELF note of the image's libcuda.
        RuntimeImage(
            backend="tensorrt",
            image=_TRITON_IMAGE.format("26.07"),
            min_driver=580,
            forward_compatible_drivers=[535, 550, 570, 575],
        ),
        # CUDA 13.4, whose forward-compatible branches are not confirmed.
        RuntimeImage(backend="pytorch", image="nvcr.io/nvidia/tensorrt-llm/release:1.3.0", min_driver=580),
        # CUDA 13.0. The branches are those in its base image's NVIDIA_REQUIRE_CUDA.
        RuntimeImage(
            backend="vllm",
            image="docker.io/vllm/vllm-openai:v0.32.0",
            min_driver=580,
            forward_compatible_drivers=[535, 550, 565, 570, 575],
        ),
        RuntimeImage(backend="cpu", image="llm-operator-cpu:1"),
    ]


class GpuProduct(Schema):
    """A price or corrected specifications for a known GPU model, or all specifications of a new one."""

    name: LabelValue = Field(description="The value of nvidia.com/gpu.product.")
    price: float | None = Field(None, ge=0, description="Price of one GPU per hour.")
    memory_mib: int | None = Field(
        None, ge=1, description="Memory of one GPU. A node's label takes precedence."
    )
    compute_capability: int | None = Field(None, ge=10, description="CUDA compute capability; 90 means 9.0.")
    bandwidth_gbs: float | None = Field(None, gt=0, description="Memory bandwidth in GB/s.")
    tflops: float | None = Field(None, gt=0, description="Dense 16-bit TFLOPS.")
    nvlink_gbs: float | None = Field(
        None, ge=0, description="NVLink bandwidth in GB/s, both directions together."
    )


class GpuPool(Schema):
    """A node pool that a node autoscaler grows on demand."""

    name: ObjectName = Field(description="Name of the pool, shown in plans and error messages.")
    product: LabelValue = Field(min_length=1, description="The value of nvidia.com/gpu.product on its nodes.")
    resource: str = Field(
        "nvidia.com/gpu",
        pattern=r"^nvidia\.com/(gpu|mig-[0-9]+g\.[0-9]+gb[-.a-z]*)(\.shared)?$",
        description="Use nvidia.com/gpu, nvidia.com/gpu.shared or nvidia.com/mig-PROFILE.",
    )
    count: int = Field(1, ge=1, description="How many of the resource each node has.")
    shares: int = Field(1, ge=1, description="Shares per GPU, with time-slicing or MPS.")
    nvlink_group: int = Field(
        1,
        ge=1,
        le=LARGEST_NVLINK_GROUP,
        description="Size of a node's largest group of NVLink-connected GPUs. If left out, an SXM board is"
        " assumed to be fully connected, as best effort.",
    )
    driver: int | None = Field(
        None, ge=1, le=9999, description="Major version of the nodes' NVIDIA driver, such as 580."
    )
    memory: str | None = Field(
        None, pattern=QUANTITY, description="A node's allocatable memory, such as 180Gi."
    )
    disk: str | None = Field(
        None, pattern=QUANTITY, description="A node's allocatable ephemeral storage, such as 400Gi."
    )
    node_selector: dict[str, LabelValue] = Field(
        min_length=1, max_length=32, description="Labels that the pool's nodes will have."
    )
    tolerations: list[Toleration] = Field([], max_length=32)

    rules = (
        Rule(
            "nvlinkGroup must not exceed count, the GPUs of one node",
            "!has(self.nvlinkGroup) || self.nvlinkGroup <= (has(self.count) ? self.count : 1)",
            lambda pool: pool.nvlink_group <= pool.count,
        ),
        keys_rule("nodeSelector", "node_selector"),
    )


class Transfers(Schema):
    """How Jobs reach Hugging Face and buckets."""

    hub_endpoint: str | None = Field(None, max_length=512, pattern=r"^https?://[^\s]+$")
    env: list[Variable] = Field(
        [],
        max_length=32,
        description="Environment variables for downloads and uploads, such as HTTPS_PROXY and NO_PROXY.",
    )
    ca_bundle: str | None = Field(
        None,
        max_length=65536,
        description="CA certificates in PEM format, trusted in addition to the public roots.",
    )


class MultiNode(Schema):
    """For the pods of a model that is larger than one node."""

    rdma_resource: str | None = Field(None, max_length=253, pattern=r"^[-a-z0-9.]+/[-A-Za-z0-9_.]+$")
    rdma_count: int = Field(1, ge=1, description="How many of the RDMA resource each pod requests.")
    ipc_lock: bool = Field(
        False,
        description="Adds the IPC_LOCK capability. Most RDMA setups need it, but the restricted Pod Security"
        " level forbids it.",
    )
    env: list[Variable] = Field(
        [], max_length=32, description="Environment variables of multi-node pods, such as NCCL_IB_HCA."
    )
    annotations: dict[str, Text] = Field(
        {}, max_length=32, description="Annotations of multi-node pods, such as k8s.v1.cni.cncf.io/networks."
    )


class Prepull(Schema):
    """DaemonSets that keep the runtime images on the GPU nodes where plans use them."""

    enabled: bool = False
    images: list[Image] = Field([], max_length=32)
    image_pull_secrets: list[SecretReference] = []
    tolerations: list[Toleration] = Field([], max_length=32)


class ResolvedStore(Schema):
    uri: str = "pvc://llm-engines"
    secret_name: str | None = None
    storage_class_name: str | None = None
    size: str = "500Gi"
    retention_seconds: int = 7 * 86400


class Platform(Schema):
    operator_image: Image = "llm-operator:0.1.0"
    operator_architectures: Architectures = [*get_args(Architecture)]
    cluster_name: Annotated[ObjectName, Field(max_length=63)] = "default"
    # The chart runs a gateway, without which nothing would wake an idle deployment.
    has_gateway: bool = False
    # The gateway has a moderation endpoint.
    has_moderation: bool = False
    # These two identify the gateway's and the controller's pods.
    release_name: LabelValue = "llm-operator"
    release_namespace: Namespace = "llm-operator"
    # The public half of the gateway's signing key. The controller sets it from its Secret.
    gateway_key: str | None = None
    # OpenShift gives each pod its user and group ids, and refuses one that names others. The chart resolves null.
    assigned_user_ids: bool | None = None
    network_policies: NetworkPolicies = NetworkPolicies.model_construct()
    # A plan takes the first image of its backend that the node's driver can run.
    runtime_images: list[RuntimeImage] = Field(default_factory=_default_images)
    # Patterns for further images that spec.image may name. See planning.runtime_images.matches.
    allowed_images: list[str] = [_TRITON_IMAGE.format("*")]
    # Replaces the runtime images' registry host.
    image_registry: Image | None = None
    transfers: Transfers = Transfers.model_construct()
    multi_node: MultiNode = MultiNode.model_construct()
    prepull: Prepull = Prepull.model_construct()
    gpu_products: list[GpuProduct] = []
    gpu_pools: list[GpuPool] = []
    store: Store = Store.model_construct()
    service_account_name: ObjectName | None = None
    image_pull_secrets: list[SecretReference] = []

    def architectures_for(self, image: str) -> list[Architecture]:
        """Of a pod with this runtime image, which has containers of the operator's image too."""
        own = next((each.architectures for each in self.runtime_images if each.image == image), None)
        return [each for each in self.operator_architectures if own is None or each in own]

    def store_for(self, wanted: Store) -> ResolvedStore:
        """The deployment's store settings, with the platform's as defaults."""
        # The platform's credentials are for the platform's store.
        defaults = self.store.replace(secret_name=None) if wanted.uri else self.store
        fields = (*vars(defaults).items(), *vars(wanted).items())
        return ResolvedStore(**{name: value for name, value in fields if value is not None})
