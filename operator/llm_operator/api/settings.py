"""What the platform team decides for all tenants. The chart passes its `platform` values on as they are."""

from typing import Annotated

from pydantic import Field

from llm_operator.api.peers import NetworkPolicies
from llm_operator.api.plan import Backend, Image
from llm_operator.api.pods import SecretReference, Toleration, Variable, keys_rule
from llm_operator.api.schema import QUANTITY, LabelValue, Namespace, ObjectName, Rule, Schema, Text
from llm_operator.api.sources import Store

VARIABLE = "LLM_PLATFORM"
LARGEST_NVLINK_GROUP = 16
_NVIDIA_IMAGE = "nvcr.io/nvidia/tritonserver:{}-trtllm-python-py3"
_VLLM_IMAGE = "nvcr.io/nvidia/tritonserver:{}-vllm-python-py3"


class RuntimeImage(Schema):
    backend: Backend = Field(description="The backend that the image runs.")
    image: Image = Field(description="With its tag or digest.")
    min_driver: int | None = Field(None, ge=1, le=9999, description="The major version, such as 580.")
    forward_compatible_drivers: list[Annotated[int, Field(ge=400, le=9999)]] = Field(
        [],
        max_length=16,
        description="Older driver branches on which data-centre GPUs run it with its CUDA compatibility libraries.",
    )


def _on_cuda_13_1(backend: Backend, image: str) -> RuntimeImage:
    """The branches are those in the ELF note of the image's libcuda."""
    return RuntimeImage(
        backend=backend, image=image, min_driver=580, forward_compatible_drivers=[535, 550, 570, 575]
    )


class GpuProduct(Schema):
    """A price or corrected figures for a known product, or all the figures of a new one."""

    name: LabelValue = Field(description="The value of nvidia.com/gpu.product.")
    price: float | None = Field(None, ge=0, description="Of one card, per hour.")
    memory_mib: int | None = Field(None, ge=1, description="Of one card. A node's label wins.")
    compute_capability: int | None = Field(None, ge=10, description="90 stands for 9.0.")
    bandwidth_gbs: float | None = Field(None, gt=0, description="Of its memory, in GB/s.")
    tflops: float | None = Field(None, gt=0, description="Dense, in 16 bits.")
    nvlink_gbs: float | None = Field(None, ge=0, description="In GB/s, both directions together.")


class GpuPool(Schema):
    """Nodes that an autoscaler adds on demand."""

    name: ObjectName = Field(description="Shown in plans and refusals.")
    product: LabelValue = Field(min_length=1, description="The value of nvidia.com/gpu.product on its nodes.")
    resource: str = Field(
        "nvidia.com/gpu",
        pattern=r"^nvidia\.com/(gpu|mig-[0-9]+g\.[0-9]+gb[-.a-z]*)(\.shared)?$",
        description="Use nvidia.com/gpu, nvidia.com/gpu.shared or nvidia.com/mig-PROFILE.",
    )
    count: int = Field(1, ge=1, description="Of the resource, per node.")
    shares: int = Field(1, ge=1, description="Per GPU, with time-slicing or MPS.")
    nvlink_group: int = Field(
        1,
        ge=1,
        le=LARGEST_NVLINK_GROUP,
        description="A node's largest linked group. Left out, an SXM board counts as linked, as best effort.",
    )
    driver: int | None = Field(None, ge=1, le=9999, description="The major version, such as 580.")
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
    """How Jobs reach the hub and buckets."""

    hub_endpoint: str | None = Field(None, max_length=512, pattern=r"^https?://[^\s]+$")
    env: list[Variable] = Field([], max_length=32, description="Such as HTTPS_PROXY and NO_PROXY.")
    ca_bundle: str | None = Field(
        None, max_length=65536, description="PEM, trusted besides the public roots."
    )


class MultiNode(Schema):
    """For the pods of a model that is larger than one node."""

    rdma_resource: str | None = Field(None, max_length=253, pattern=r"^[-a-z0-9.]+/[-A-Za-z0-9_.]+$")
    rdma_count: int = Field(1, ge=1, description="Per pod.")
    ipc_lock: bool = Field(
        False, description="Most RDMA needs it; the restricted Pod Security level forbids it."
    )
    env: list[Variable] = Field([], max_length=32, description="Such as NCCL_IB_HCA.")
    annotations: dict[str, Text] = Field(
        {}, max_length=32, description="Such as k8s.v1.cni.cncf.io/networks."
    )


class ResolvedStore(Schema):
    uri: str = "pvc://llm-engines"
    secret_name: str | None = None
    storage_class_name: str | None = None
    size: str = "500Gi"
    retention_seconds: int = 7 * 86400


class Platform(Schema):
    operator_image: Image = "llm-operator:0.1.0"
    cluster_name: Annotated[ObjectName, Field(max_length=63)] = "default"
    # The chart runs a gateway, without which nothing would wake an idle deployment.
    has_gateway: bool = False
    # The gateway has a moderation endpoint.
    has_moderation: bool = False
    # These two tell the gateway's and the controller's pods from all others.
    release_name: LabelValue = "llm-operator"
    release_namespace: Namespace = "llm-operator"
    # The public half of the gateway's signing key. The controller sets it from its Secret.
    gateway_key: str | None = None
    network_policies: NetworkPolicies = NetworkPolicies.model_construct()
    # A plan takes the first image of its backend that the node's driver can run.
    runtime_images: list[RuntimeImage] = Field(
        default_factory=lambda: [
            _on_cuda_13_1("tensorrt", _NVIDIA_IMAGE.format("26.07")),
            _on_cuda_13_1("pytorch", _NVIDIA_IMAGE.format("26.07")),
            _on_cuda_13_1("vllm", _VLLM_IMAGE.format("26.01")),
            RuntimeImage(backend="cpu", image="llm-operator-cpu:1"),
        ]
    )
    # Patterns for further images that spec.image may name. See planning.images.matches.
    allowed_images: list[str] = [_NVIDIA_IMAGE.format("*"), _VLLM_IMAGE.format("*")]
    # Takes the place of the runtime images' registry host.
    image_registry: Image | None = None
    transfers: Transfers = Transfers.model_construct()
    multi_node: MultiNode = MultiNode.model_construct()
    gpu_products: list[GpuProduct] = []
    gpu_pools: list[GpuPool] = []
    store: Store = Store.model_construct()
    service_account_name: ObjectName | None = None
    image_pull_secrets: list[SecretReference] = []

    def store_for(self, wanted: Store) -> ResolvedStore:
        """The deployment's own choices over the platform's."""
        # The platform's credentials are for the platform's store.
        defaults = self.store.replace(secret_name=None) if wanted.uri else self.store
        return ResolvedStore.from_json(defaults.to_json() | wanted.to_json())
