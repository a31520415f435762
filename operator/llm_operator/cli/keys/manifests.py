"""The LLMAccessKeys that `keys` reads and prints."""

import re
from datetime import UTC, datetime

import click
from pydantic import ValidationError
from pydantic.alias_generators import to_camel, to_snake

from llm_operator.api.access import AccessKeySpec, LLMAccessKey
from llm_operator.api.errors import explain_with_paths
from llm_operator.api.schema import API_VERSION, SUBDOMAIN, Object
from llm_operator.cli.common.inputs import unknown_metadata
from llm_operator.cli.common.yaml_files import Document, Unreadable

KIND = "LLMAccessKey"
MAX_NAME_LENGTH = 253
_SUFFIX_DIGITS = 6
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def checked_name(text: str) -> str:
    if len(text) > MAX_NAME_LENGTH or not re.fullmatch(SUBDOMAIN, text):
        raise ValueError(f"{text!r} is not a Kubernetes name; use lower-case letters, digits, - and .")
    return text


def parse_time(text: str) -> datetime:
    try:
        parsed = datetime.fromisoformat(text)
        if parsed.tzinfo:
            return parsed.astimezone(UTC)
        cause = "it has no time zone"
    except (ValueError, OverflowError) as error:
        cause = str(error)
    raise ValueError(f"{text!r} is not a time such as 2030-01-31T00:00:00Z: {cause}")


def _expiring(spec: Object, expiry: datetime | None) -> Object:
    return spec | {"expiresAt": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"} if expiry else spec


def _manifest(metadata: Object, spec: Object) -> Object:
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}


def created(
    name: str,
    namespace: str,
    sha256: str,
    models: list[str],
    limits: dict[str, int | None],
    expiry: datetime | None,
) -> Object:
    spec = {"sha256": sha256, "models": models or None} | {to_camel(key): n for key, n in limits.items()}
    try:
        checked = AccessKeySpec.from_json(_expiring(spec, expiry))
    except ValidationError as error:
        (field, *_), text = explain_with_paths(error, AccessKeySpec)[0]
        option = "model" if field == "models" else to_snake(str(field)).replace("_", "-")
        raise click.BadParameter(text.partition(": ")[2], param_hint=f"--{option}") from error
    return _manifest({"name": name, "namespace": namespace}, checked.to_json())


def find(documents: list[Document], file: str, name: str | None, namespace: str | None) -> Object:
    """The one matching key, without the fields that the API server and kubectl add."""
    keys = [(each, _read(each)) for each in documents if each.content.get("kind") == KIND]
    matches = [
        (document, key)
        for document, key in keys
        if name in (None, key.metadata.name)
        and (not namespace or key.metadata.namespace in (None, "", namespace))
    ]
    if not keys:
        raise Unreadable(f"{file} has no document with `kind: {KIND}`.")
    if len(matches) != 1:
        names = ", ".join(
            "/".join(filter(None, (key.metadata.namespace, key.metadata.name)))
            for _, key in (matches or keys)[:10]
        )
        fault = "several keys; choose one with NAME and -n" if matches else "no such key; it has"
        raise Unreadable(f"{file} has {fault}: {names}.")
    document, key = matches[0]
    if not (namespace := key.metadata.namespace or namespace):
        raise Unreadable(
            f"{document.location(['metadata'])}: a key works only in the namespace that it is made for,"
            " and this manifest names none. Give it as -n."
        )
    annotations = {name: text for name, text in key.metadata.annotations.items() if name != _LAST_APPLIED}
    metadata = {
        "name": key.metadata.name,
        "namespace": namespace,
        "labels": key.metadata.labels,
        "annotations": annotations,
    }
    return _manifest({field: value for field, value in metadata.items() if value}, key.spec.to_json())


def _read(document: Document) -> LLMAccessKey:
    if problems := unknown_metadata(document):
        raise Unreadable("\n".join(problems))
    try:
        key = LLMAccessKey.from_json(document.content)
    except ValidationError as error:
        lines = (
            f"{document.location(path)}: {text}" for path, text in explain_with_paths(error, LLMAccessKey)
        )
        raise Unreadable("\n".join(lines)) from error
    for field, check, text in (
        ("metadata.name", checked_name, key.metadata.name),
        ("spec.expiresAt", parse_time, key.spec.expires_at),
    ):
        try:
            if text is not None:
                check(text)
        except ValueError as error:
            raise Unreadable(f"{document.location(field.split('.'))}: {field}: {error}") from error
    return key


def successor(old: Object, name: str | None, sha256: str, expiry: datetime | None, now: datetime) -> Object:
    old_name, spec = old["metadata"]["name"], _expiring(old["spec"] | {"sha256": sha256}, expiry)
    if name == old_name:
        raise click.BadParameter(
            "must differ from the old name, as both keys exist for a while", param_hint="--new-name"
        )
    if "expiresAt" in spec and parse_time(spec["expiresAt"]) <= now:
        raise click.ClickException(
            f"{old_name} expired at {spec['expiresAt']}, and so would the new key. Give --expires-in or --expires-at."
        )
    stem = old_name.removesuffix(f"-{old['spec']['sha256'][:_SUFFIX_DIGITS]}")
    stem = stem[: MAX_NAME_LENGTH - _SUFFIX_DIGITS - 1].rstrip(".")
    return _manifest(old["metadata"] | {"name": name or f"{stem}-{sha256[:_SUFFIX_DIGITS]}"}, spec)


def expiring_by(key: Object, latest: datetime) -> Object:
    expiry = key["spec"].get("expiresAt")
    return key if expiry and parse_time(expiry) <= latest else key | {"spec": _expiring(key["spec"], latest)}
