"""The chart's reference page. The schema lists the values; values.yaml gives their defaults and meanings."""

import itertools
import re

import yaml

# These have Kubernetes' own shape, so their fields get no rows.
KUBERNETES_FIELDS = {
    "resources": "As in a container.",
    "nodeSelector": "As in a pod.",
    "tolerations": "As in a pod.",
    "affinity": "As in a pod.",
    "imagePullSecrets": "As in a pod.",
    "env": "As in a container.",
    "parentRefs": "As in an HTTPRoute.",
}
LONGEST_DEFAULT = 80
HEADER = ["| Value | Type | Default | Description |", "|---|---|---|---|"]
INTRODUCTION = """# Helm chart values

Helm checks values against the chart's schema, and rejects one that is wrong, misspelt or in the wrong section.
`llm-operator plan --values FILE` reads the same file. `[]` in a name stands for an item of that list.
"""


def chart_page(values_text, schema):
    defaults, comments = yaml.safe_load(values_text), comments_of(values_text)
    # Helm hands `global` to every subchart, and this one ignores it.
    top = {name: each for name, each in schema["properties"].items() if name != "global"}
    order = [*defaults, *top]
    sections = sorted((name for name in top if "properties" in top[name]), key=order.index)
    lines = [INTRODUCTION]
    if loose := {name: each for name, each in top.items() if name not in sections}:
        lines += [*HEADER, *rows({"properties": loose}, defaults, comments, ""), ""]
    for name in sections:
        lines += [f"## {name}", "", with_links(comments.get(name, "")), "", *HEADER]
        lines += [*rows(top[name], defaults.get(name, {}), comments, f"{name}."), ""]
    return "\n".join(lines)


def comments_of(text):
    """By dotted path: the comment above a key, then the one at the end of its line."""
    lines = text.splitlines()

    def walk(mapping, prefix):
        for key, value in mapping.value:
            line, margin = key.start_mark.line, " " * key.start_mark.column + "# "
            # A comment that starts with a dash or a space is a sample item of the list before.
            is_prose = re.compile(f"{margin}[^- ]").match
            above = [each.removeprefix(margin) for each in itertools.takewhile(is_prose, lines[:line][::-1])]
            parts = [" ".join(above[::-1]), lines[line].partition("  # ")[2]]
            yield prefix + key.value, " ".join(sentence(part) for part in parts if part)
            if isinstance(value, yaml.MappingNode) and not value.flow_style:
                yield from walk(value, f"{prefix}{key.value}.")

    return dict(walk(yaml.compose(text), ""))


def sentence(text):
    starts_with_word = re.match(r"[a-z]+[ ,]|default:", text)
    return (text[0].upper() + text[1:] if starts_with_word else text).removesuffix(".") + "."


def rows(schema, defaults, comments, prefix):
    order = [*defaults, *schema["properties"]]
    for name in sorted(schema["properties"], key=order.index):
        child, path = schema["properties"][name], prefix + name
        meaning = comments.get(path) or child.get("description") or KUBERNETES_FIELDS.get(name, "")
        is_section = "properties" in child and name not in KUBERNETES_FIELDS
        if meaning or not is_section:
            default = shown(defaults[name]) if name in defaults and not is_section else ""
            cells = [f"`{path}`", kind_of(child), default, with_links(" ".join(meaning.split()))]
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        if is_section:
            yield from rows(child, defaults.get(name) or {}, comments, f"{path}.")
        elif "properties" in child.get("items", {}) and name not in KUBERNETES_FIELDS:
            yield from rows(child["items"], {}, comments, f"{path}[].")


def kind_of(schema):
    if "enum" in schema:
        return " | ".join(f"`{value}`" for value in schema["enum"] if value is not None)
    if "items" in schema:
        return f"list of {kind_of(schema['items'])}"
    kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    return " or ".join(kind for kind in kinds if kind != "null")


def shown(value):
    if isinstance(value, str):
        return f"`{value}`" if value else '`""`'
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=10**6).strip()[1:-1]
    if len(text) > LONGEST_DEFAULT:
        return "In [values.yaml](../../charts/llm-operator/values.yaml)"
    return f"`{text}`"


def with_links(text):
    return re.sub(r"docs/([-a-z]+)/([-a-z]+)\.md(#[-a-z]+)?", r"[\2](../\1/\2.md\3)", text)
