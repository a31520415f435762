import json
import re
import runpy
from pathlib import Path

import pytest

from llm_operator.api.crds import INTERNAL_NOTICE, definitions

ROOT = Path(__file__).parents[2]
# `kubectl apply` keeps a copy of the object in an annotation.
ANNOTATION_LIMIT = 262_144


def test_generated_files_are_up_to_date():
    generated = runpy.run_path(str(ROOT / "scripts/generate.py"))["generated_files"]()
    stale = [name for name, text in generated.items() if (ROOT / name).read_text() != text]
    assert not stale, "run `make generate`"


@pytest.mark.parametrize("definition", definitions(), ids=lambda each: each["spec"]["names"]["kind"])
def test_a_crd_is_small_and_defaults_nothing_under_spec(definition):
    assert len(json.dumps(definition)) < ANNOTATION_LIMIT / 2
    spec = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert '"default":' not in json.dumps(spec)


def descriptions(schema, prefix=""):
    for name, child in schema.get("properties", {}).items():
        yield prefix + name, child.get("description", "")
        yield from descriptions(child.get("items", child), f"{prefix}{name}.")


@pytest.mark.parametrize("definition", definitions(), ids=lambda each: each["spec"]["names"]["kind"])
def test_every_field_has_a_description(definition):
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    fields = {path: text for path, text in descriptions(schema) if path not in schema["properties"]}
    assert fields
    assert [path for path, text in fields.items() if not text.removeprefix(INTERNAL_NOTICE)] == []


def test_the_reference_lists_a_marked_field_and_its_children_as_internal():
    page = (ROOT / "docs/reference/llmdeployment.md").read_text()
    public, internal = (
        set(re.findall(r"^\| `(\S+)` \|", part, re.M))
        for part in page.partition("## Status")[2].split("### Internal status fields")
    )
    assert {"planned", "planned.choice", "rollout.settings", "adapters[].progress.attempt"} <= internal
    assert {"plan", "plan.backend", "rollout.revision", "adapters[].name", "conditions[].reason"} <= public
    assert not public & internal
