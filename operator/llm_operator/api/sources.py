"""Where models come from and where engines go."""

from typing import Annotated, NamedTuple

from pydantic import Field

from llm_operator.api.schema import QUANTITY, SUBDOMAIN, ObjectName, Rule, Schema

# No segment starts with a dot, which rules out "..".
_SEGMENT = r"[A-Za-z0-9_][-A-Za-z0-9_.+=@]*"
_PVC_URI = rf"pvc://{SUBDOMAIN}(/{_SEGMENT})*/?"
_HF_URI = rf"hf://{_SEGMENT}(/{_SEGMENT})?/?".replace("+=@", "")
_BUCKET_URI = rf"(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/{_SEGMENT})*/?"
_FILES_URI = rf"^({_PVC_URI}|{_BUCKET_URI})$"
NO_SECRET_FOR_PVC = Rule(
    "secretName does not apply to a pvc:// uri; remove it",
    "!(has(self.secretName) && has(self.uri) && self.uri.startsWith('pvc://'))",
    lambda files: not (files.secret_name and (files.uri or "").startswith("pvc://")),
)


class Location(NamedTuple):
    """`hf://org/name` is ("hf", "org", "name"); `pvc://claim/a/b` is ("pvc", "claim", "a/b")."""

    scheme: str
    root: str
    path: str

    @classmethod
    def parse(cls, uri: str) -> "Location":
        scheme, _, rest = uri.partition("://")
        root, _, path = rest.rstrip("/").partition("/")
        return cls(scheme, root, path)

    @property
    def claim(self) -> str | None:
        return self.root if self.scheme == "pvc" else None

    @property
    def is_bucket(self) -> bool:
        return self.scheme in ("s3", "gs", "az")

    @property
    def full_path(self) -> str:
        return f"{self.root}/{self.path}".rstrip("/")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.full_path}"


class Source(Schema):
    """Files in the Hugging Face format, with safetensors weights."""

    uri: str = Field(
        max_length=512,
        pattern=rf"^({_HF_URI}|{_PVC_URI}|{_BUCKET_URI})$",
        description="hf://ORG/NAME for Hugging Face, or a folder: pvc://CLAIM/PATH, or s3://, gs:// or"
        " az://BUCKET/PATH.",
    )
    revision: str | None = Field(
        None,
        max_length=128,
        pattern=r"^[A-Za-z0-9_][-A-Za-z0-9_./]*$",
        description="Hugging Face branch, tag or commit. It is pinned to a commit when first read. Default: main.",
    )
    secret_name: ObjectName | None = Field(
        None,
        description="A Secret with a Hugging Face token under the key HF_TOKEN, or with a bucket's credentials.",
    )

    rules = (
        Rule(
            "revision applies only to an hf:// uri; remove it",
            "self.uri.startsWith('hf://') || !has(self.revision)",
            lambda source: source.uri.startswith("hf://") or not source.revision,
        ),
        NO_SECRET_FOR_PVC,
    )

    @property
    def location(self) -> Location:
        return Location.parse(self.uri)


FilesUri = Annotated[str, Field(max_length=512, pattern=_FILES_URI)]
BucketSecret = Annotated[
    ObjectName | None,
    Field(description="A Secret with the bucket's credentials. Default: workload identity."),
]


class Files(Schema):
    """A file or a folder, on a PVC or in a bucket."""

    uri: FilesUri = Field(description="pvc://CLAIM/PATH, or s3://, gs:// or az://BUCKET/PATH.")
    secret_name: BucketSecret = None

    rules = (NO_SECRET_FOR_PVC,)


class Store(Schema):
    """The storage in which weights and built engines are cached. Defaults come from the chart's
    platform.store.
    """

    # Shorter than an LLMEngine's, which adds the cluster and the namespace.
    uri: str | None = Field(
        None,
        max_length=256,
        pattern=_FILES_URI,
        description="pvc://CLAIM/PATH, or s3://, gs:// or az://BUCKET/PATH. A missing PersistentVolumeClaim (PVC)"
        " is created as ReadWriteMany.",
    )
    secret_name: BucketSecret = None
    storage_class_name: ObjectName | None = Field(
        None, description="StorageClass of the PVC, if the operator creates it."
    )
    size: str | None = Field(
        None,
        max_length=32,
        pattern=QUANTITY,
        description="Size of the PVC, if the operator creates it, such as 500Gi.",
    )
    retention_seconds: int | None = Field(
        None, ge=0, le=2**31 - 1, description="How long an unused engine and its weights are kept."
    )
