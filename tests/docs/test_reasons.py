"""The troubleshooting page lists the reasons that the source can set, and no others."""

import ast
import re
from collections import defaultdict

from tests.docs.manual import ROOT

SOURCE = ROOT / "operator/llm_operator"
PACKAGES = (
    "controller",
    "frontend",
    "jobs",
    "launcher",
    "models",
    "planning",
    "portable",
    "runtimes",
    "transfer",
)
WORD = re.compile(r"[A-Z][A-Za-z]+")
# Results of a step, which only the next step sees.
INTERNAL = {"Inspected", "Stored"}


def nodes():
    for package in PACKAGES:
        for path in (SOURCE / package).rglob("*.py"):
            yield from ast.walk(ast.parse(path.read_text()))


def words_in(node):
    if isinstance(node, ast.IfExp):
        return words_in(node.body) | words_in(node.orelse)
    is_word = (
        isinstance(node, ast.Constant) and WORD.fullmatch(str(node.value)) and isinstance(node.value, str)
    )
    return {node.value} if is_word else set()


def parameters_of(node):
    if isinstance(node, ast.FunctionDef):
        return [each.arg for each in node.args.args if each.arg != "self"]
    return [each.target.id for each in node.body if isinstance(each, ast.AnnAssign)]


def places_of_reasons(source):
    """For each function and class that takes a `reason`, its place among the arguments."""
    defined = [node for node in source if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    places = {
        node.name: names.index("reason") for node in defined if "reason" in (names := parameters_of(node))
    }
    places["Failure"] = places["__init__"]
    bases = ((node.name, ast.unparse(base)) for node in defined for base in getattr(node, "bases", ()))
    return {name: places[base] for name, base in bases if base in places} | places


def given_as_reasons(node, places):
    if isinstance(node, ast.Call):
        place = places.get(getattr(node.func, "id", getattr(node.func, "attr", "")))
        named = [each.value for each in node.keywords if each.arg in ("reason", "missing")]
        return named + ([] if place is None else node.args[place : place + 1])
    if isinstance(node, ast.Dict):
        return [
            value
            for key, value in zip(node.keys, node.values, strict=True)
            if getattr(key, "value", "") == "reason"
        ]
    if isinstance(node, ast.Assign) and re.search(r"\breason\b", ast.unparse(node.targets[0])):
        return getattr(node.value, "elts", [node.value])
    return []


def reasons_in(source):
    places, constants = places_of_reasons(source), defaultdict(set)
    for node in source:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "").isupper():
            constants[node.targets[0].id] |= words_in(node.value)
    for node in source:
        for value in given_as_reasons(node, places):
            yield from words_in(value) | constants[getattr(value, "id", getattr(value, "attr", ""))]


def test_troubleshooting_lists_exactly_the_reasons():
    reasons = set(reasons_in(list(nodes()))) - INTERNAL
    # An adapter is read like a model, and its Job renames the reason.
    reasons |= {f"Adapter{each}" for each in ("NotFound", "Gated", "Incomplete", "Unreadable", "Changed")}
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/how-to/troubleshooting.md").read_text(), re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == reasons
