"""The chart as a whole. Argo CD renders it at every sync, and takes any difference for drift."""

import json
import re

import pytest
import yaml

from llm_operator.local.installation import chart
from tests.chart.helm import helm, objects_of, template
from tests.chart.test_gateway import EVERYTHING

VALUES = yaml.safe_load((chart() / "values.yaml").read_text())
SCHEMA = json.loads((chart() / "values.schema.json").read_text())
TEMPLATES = "".join(path.read_text() for path in (chart() / "templates").iterdir())


def with_switches_on(values):
    return {
        name: True if name == "enabled" else with_switches_on(value)
        for name, value in values.items()
        if name == "enabled" or isinstance(value, dict)
    }


FULL = with_switches_on(VALUES) | {"gateway": EVERYTHING}
FULL["platform"]["networkPolicies"]["peers"] = [{"namespace": "monitoring", "ports": [8081]}]


def sections(schema, values, path=()):
    """Each section that the schema spells out, with what values.yaml has there."""
    if "properties" in schema and path[-1:] != ("resources",):
        yield ".".join(path), schema, values
        for name, child in schema["properties"].items():
            yield from sections(child, values.get(name) or {}, (*path, name))


def test_the_schema_and_values_yaml_list_the_same_values_and_no_other_passes():
    for path, schema, values in sections(SCHEMA, VALUES):
        assert schema["properties"].keys() - {"global"} == values.keys(), path
        assert schema["additionalProperties"] is False, path


def test_no_template_asks_the_cluster_the_clock_or_chance():
    actions = " ".join(re.findall(r"{{(?!-? /\*).*?}}", TEMPLATES, re.DOTALL))
    changing = (
        r"(?<![\w.$\"-])(lookup|now|uuidv4|rand[A-Z]\w*|gen[A-Z]\w*|keys|values|shuffle|bcrypt|htpasswd)\s"
    )
    assert not re.findall(changing, actions)


@pytest.mark.cluster
@pytest.mark.parametrize("values", [{}, FULL], ids=["defaults", "full"])
def test_every_render_is_the_same_and_passes_lint(values):
    renders = [template(values), template(values), template(values, "--is-upgrade")]
    assert objects_of(renders[0])
    assert len({each.stdout for each in renders}) == 1
    linted = helm("lint", "--strict", chart(), values=values)
    assert not linted.returncode, linted.stdout


@pytest.mark.cluster
@pytest.mark.parametrize(
    "path",
    ["image", "image.repository", "controller", "gateway", "platform", "agent", "agent.intervalSeconds"],
)
def test_a_value_that_the_templates_cannot_do_without_is_asked_for(path):
    refused = template({}, f"--set={path}=null")
    assert f"missing property '{path.rpartition('.')[2]}'" in refused.stderr


@pytest.mark.cluster
@pytest.mark.parametrize("tag", [20260101, "1.10", f"1@sha256:{'a' * 64}"])
def test_every_pod_gets_the_tag_as_it_was_written(tag):
    rendered = template({"image": {"repository": "example.com/llm", "tag": tag}})
    pods = [each["spec"]["template"] for each in objects_of(rendered) if "template" in each.get("spec", {})]
    images = sorted(pod["spec"]["containers"][0]["image"] for pod in pods)
    assert images == [VALUES["gateway"]["valkey"]["image"], *[f"example.com/llm:{tag}"] * 3]


@pytest.mark.cluster
@pytest.mark.parametrize("release", ["a" * 52, "1st", "llm.prod"])
def test_a_release_name_that_no_service_can_bear_is_refused(release):
    assert "names of its Services" in template({}, release=release).stderr
