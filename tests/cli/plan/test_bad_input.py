import json

import pytest
import yaml

from llm_operator.cli.common import inputs
from tests.cli.samples import NODES, TEXT, text_of
from tests.support.deployments import FLEET

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
# The shallower mapping is built first, and merges the deeper one before that is built itself.
MERGES = "kind: Other\na: {b: {c: &c {<<: {x: 1}, x: 2}}}\nd: {<<: *c}\n"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeff" + TEXT, id="BOM"),
        pytest.param(TEXT.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(TEXT.encode("utf-16"), id="PowerShell"),
        pytest.param(f"---\n# nothing\n---\n{TEXT}---\n", id="empty documents"),
        pytest.param(f"{MERGES}---\n{TEXT}", id="other kinds and merges"),
        pytest.param(json.dumps({"kind": "List", "items": [yaml.safe_load(TEXT)]}, indent="\t"), id="JSON"),
        pytest.param(TEXT + "status: {later: field}\n", id="status"),
    ],
)
def test_a_manifest_means_the_same_however_it_was_saved(plan, text):
    assert json.loads(plan("-o", "json", text=text).stdout) == json.loads(plan("-o", "json").stdout)


@pytest.mark.parametrize(
    "nodes",
    [yaml.safe_dump_all(FLEET), yaml.safe_dump(FLEET[0]), NODES.replace("allocatable", "capacity")],
    ids=["documents", "one node", "capacity"],
)
def test_nodes_come_in_several_forms(plan, nodes):
    assert "MIG 3g.40gb" in plan(nodes=nodes).stdout


@pytest.mark.parametrize(
    ("words", "files"),
    [
        ("no document with `kind: LLMDeployment`", {"text": ""}),
        ("chat.yaml:10: not valid YAML: maxSeqLen is given twice", {"text": TEXT + "    maxSeqLen: 64\n"}),
        ("chat.yaml:10: not valid YAML", {"text": TEXT + "\treplicas: 1\n"}),
        ("cannot be read as YAML", {"text": b"\xff\x00\x01"}),
        ("expected a Kubernetes object", {"text": "hello"}),
        ("aliases", {"text": BOMB}),
        ("aliases", {"text": "&a [*a]"}),
        ("nests deeper", {"text": "[" * 100 + "]" * 100}),
        ("limit of 16 MiB", {"text": b"#" * (2**24 + 1)}),
        ("chat.yaml:10: cannot be read as YAML", {"text": (TEXT + "# café, thé\n").encode("cp1252")}),
        ("cannot be read as YAML", {"text": TEXT + "  replicas: !!bool maybe\n"}),
        ("not tabs", {"text": TEXT.replace("  ", "\t")}),
        ("no-break spaces", {"text": TEXT.replace("  ", "\xa0\xa0")}),
        ("Remove the shell prompt", {"text": "me@box:~$ cat chat.yaml\n" + TEXT}),
        ("Remove the Markdown fence", {"text": f"```yaml\n{TEXT}```\n"}),
        ("`helm template`", {"text": TEXT + "  replicas: {{ .Values.replicas }}\n"}),
        ("chat.yaml:14: chat is defined twice", {"text": f"{TEXT}---\n{TEXT}"}),
        (
            "chat.yaml:4: metadata.label: unknown field; did you mean labels?",
            {"text": TEXT.replace("metadata:", "metadata:\n  label: {}")},
        ),
        ("chat.yaml:2: kind: must be 'LLMDeployment'", {"text": TEXT.replace("LLMDep", "LlmDep")}),
        ("its fields are format, kvCache", {"text": text_of({"engine.quantization": "fp8"})}),
        ("it has no 'name'", {"nodes": "kind: Node\nmetadata:\n  name:"}),
        ("no-break spaces", {"text": TEXT.replace("apiVersion: ", "apiVersion:\xa0")}),
        ("nodes.yaml is empty", {"nodes": "\n"}),
        ("-o yaml", {"nodes": "NAME  STATUS\nnode-1  Ready\n"}),
        ("check the indentation", {"nodes": "kind: Node\nmetadata: {name: a, labels: [a]}"}),
        ("nodes.yaml:1: the YAML nests", {"nodes": "&a [*a]"}),
        ("nodes.yaml:1: this is a LLMDeployment", {"nodes": TEXT}),
        ("it has no 'name'", {"nodes": "kind: Node"}),
        ("not a quantity", {"nodes": NODES.replace("2Ti", "lots")}),
    ],
)
def test_unreadable_input_exits_2_with_the_cause(plan, words, files):
    result = plan("-o", "json", **files)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_a_node_list_has_its_own_size_limit(plan, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_NODES_MIB", 1)
    assert "nodes.yaml is larger than the limit of 1 MiB" in plan(nodes=NODES + "#" * 2**20).stderr


def test_what_the_api_server_adds_to_metadata_is_accepted(plan):
    added = (
        "metadata:\n  creationTimestamp: 2026-01-31T00:00:00Z\n  resourceVersion: '7'\n  managedFields: []"
    )
    assert plan(text=TEXT.replace("metadata:", added)).exit_code == 0


@pytest.mark.parametrize(
    ("edits", "equivalent"),
    [
        ({"engine.quantization.format": "int8_awq"}, "int4_awq or w4a8_awq"),
        ({"engine.quantization": "int8_awq"}, "int4_awq or w4a8_awq"),
        ({"engine.quantization": {"format": "int4_awq", "groupSize": 32}}, "use 64 or 128"),
        ({"engine.extraArgs.build": ["--enable_fp8"]}, "spec.engine.quantization.format to fp8"),
        ({"pod.resources.server.limits": {"nvidia.com/gpu.split": 1}}, "spec.gpu.partition: Shared"),
        ({"pod.resources.server.limits": {"nvidia.com/gpu": 2}}, "spec.gpu.tensorParallel"),
        ({"build.resources.limits": {"nvidia.com/mig-1g.10gb": 1}}, "spec.gpu.migProfile"),
    ],
)
def test_a_popular_mistake_is_refused_with_the_real_equivalent(plan, edits, equivalent):
    result = plan("-o", "json", text=text_of(edits))
    assert result.exit_code != 0
    assert equivalent in result.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_means_the_same_when_saved_on_windows(plan, tmp_path, encoding):
    file, clean = tmp_path / "config.json", plan("-o", "json").stdout
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2), encoding, newline="\r\n")
    assert json.loads(plan("-o", "json").stdout) == json.loads(clean)


@pytest.mark.parametrize(
    ("words", "spoil"),
    [
        ("line 3", lambda text: '{\n"a": 1,\n// a comment\n' + text[1:]),
        ("config.json is not valid JSON", lambda text: "<!doctype html>"),
        ("config.json is not valid JSON", lambda text: "[" * 100_000),
        ("hidden_size in config.json must be", lambda text: text.replace(": 4096", ': "wide"')),
        ("limit of 32 MiB", lambda text: text + " " * 2**25),
    ],
)
def test_an_unreadable_config_exits_2_with_the_cause(plan, tmp_path, words, spoil):
    file = tmp_path / "config.json"
    file.write_text(spoil(file.read_text()))
    result = plan()
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
