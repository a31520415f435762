"""Reads YAML or JSON files of Kubernetes objects, as kubectl would."""

import gc
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import click
import yaml

from llm_operator.api.schema import Object

MAX_DEPTH = 64
# Aliases may add this many values to those that the file spells out.
MAX_ALIASED_VALUES = 200_000
# An escaped backslash is matched too, so that it never counts as the start of a pair.
_ESCAPED_PAIR = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_HINTS = (
    (rb"\{\{", "Is this a template? Give the output of `helm template`."),
    (rb"^ *\t", "Indent with spaces, not tabs."),
    (rb"\xc2\xa0", "Replace the no-break spaces with plain ones."),
    (rb"^```", "Remove the Markdown fence."),
    (rb"^\S*[$%>] \w", "Remove the shell prompt."),
)


class Unreadable(click.ClickException):
    exit_code = 2


class _Loader(yaml.CSafeLoader):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._flattened: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Refuses a repeated key. Only the first visit can tell, as merging repeats the keys it overrides."""
        if node in self._flattened:
            return
        self._flattened.add(node)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        super().flatten_mapping(node)


# To Kubernetes, 2026-01-31 is a string, and so is the bare = in the Prometheus operator's CRDs.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


@dataclass(frozen=True)
class Document:
    content: Object
    file: str
    node: yaml.Node

    def location(self, path: Sequence[int | str] = ()) -> str:
        """FILE:LINE of the field at `path`, or of as much of the path as exists."""
        node, line = self.node, self.node.start_mark.line
        for step in path:
            if isinstance(node, yaml.MappingNode) and (
                pair := next((p for p in node.value if p[0].value == step), None)
            ):
                line, node = pair[0].start_mark.line, pair[1]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
        return f"{self.file}:{line + 1}"


def name_of(file: BinaryIO) -> str:
    return getattr(file, "name", "<stdin>")


def read_bytes(file: BinaryIO, max_mib: int) -> bytes:
    data = file.read((max_mib << 20) + 1)
    if len(data) > max_mib << 20:
        raise Unreadable(f"{name_of(file)} is larger than the limit of {max_mib} MiB.")
    return data


def read_documents(file: BinaryIO, max_mib: int) -> list[Document]:
    return parse_documents(read_bytes(file, max_mib), name_of(file))


def parse_documents(data: bytes, name: str) -> list[Document]:
    """Every object of every document, with Lists flattened."""
    if re.match(rb"\s*[{\[]", data):
        data = _ESCAPED_PAIR.sub(_surrogate_pair_to_yaml, data)
    gc.disable()  # It would walk the growing tree again and again, and find no garbage.
    try:
        _check_size(data, name)
        loader, documents = _Loader(data), list[Document]()
        while loader.check_node() and (node := loader.get_node()):
            documents += _objects(loader.construct_document(node), node, name)
        return documents
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Unreadable(f"{name}{line}: not valid YAML: {error.problem}{_hint(data, error)}") from error
    except yaml.reader.ReaderError as error:
        number = data.count(b"\n", 0, error.position) + 1
        raise Unreadable(
            f"{name}:{number}: cannot be read as YAML: {error.reason}. Save it as UTF-8 text."
        ) from error
    # What PyYAML raises for a value that does not suit its tag.
    except (ValueError, LookupError) as error:
        raise Unreadable(f"{name}: cannot be read as YAML: {error}") from error
    finally:
        gc.enable()


def _surrogate_pair_to_yaml(escape: re.Match[bytes]) -> bytes:
    """JSON may write an emoji as a surrogate pair, which kubectl accepts and YAML does not."""
    return b"\\U%08x" % ord(json.loads(b'"%s"' % escape[1])) if escape[1] else escape[0]


def _hint(data: bytes, error: yaml.MarkedYAMLError) -> str:
    """The parser often notices one line after the cause."""
    line = error.problem_mark.line if error.problem_mark else 0
    near = b"\n".join(data.split(b"\n", line + 1)[max(line - 1, 0) : line + 1])
    return next((f". {hint}" for pattern, hint in _HINTS if re.search(pattern, near, re.MULTILINE)), "")


def _objects(content: Any, node: yaml.Node, file: str) -> Iterator[Document]:
    if isinstance(content, list):
        for item, item_node in zip(content, node.value, strict=True):
            yield from _objects(item, item_node, file)
    elif isinstance(content, dict) and str(content.get("kind")).endswith("List") and "items" in content:
        yield from _objects(
            content["items"], next(value for key, value in node.value if key.value == "items"), file
        )
    elif isinstance(content, dict):
        yield Document(content, file, node)
    elif content is not None:
        raise Unreadable(
            f"{file}:{node.start_mark.line + 1}: expected a Kubernetes object, with apiVersion and kind,"
            " as kubectl prints with -o yaml."
        )


def _check_size(data: bytes, file: str) -> None:
    """Works on the parser's events, before anything is built or expanded."""
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(data, yaml.CSafeLoader):
        values += 1
        if isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 1)
            values, aliased = values + size, aliased + size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            sizes[event.anchor] = MAX_ALIASED_VALUES + 1  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = values - before
        if aliased > MAX_ALIASED_VALUES or len(open_collections) > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            limits = f"{MAX_DEPTH} levels, or aliases add over {MAX_ALIASED_VALUES:,} values"
            raise Unreadable(f"{file}:{line}: the YAML nests deeper than {limits}.")
