"""The manual's samples of data, against the code that reads or writes such data."""

import json
from datetime import UTC, datetime

from llm_operator.gateway.accounting import RequestRecord, audit_line
from llm_operator.jobs.accuracy_gate import dataset
from llm_operator.jobs.batch import lines, records
from llm_operator.jobs.batch.sending import Reply
from tests.docs.manual import block_with
from tests.support.deployments import container_of, objects_for, variables_of

CHECKED = BATCH_INPUT, BATCH_OUTPUT, QUESTIONS, AUDIT = (
    block_with("docs/how-to/batch-inference.md", '"method"'),
    block_with("docs/how-to/batch-inference.md", "batch_req_1"),
    block_with("docs/how-to/rollouts.md", '"expected"'),
    block_with("docs/reference/gateway.md", '"promptTokens"'),
)


def shape(value):
    return {name: shape(each) for name, each in value.items()} if isinstance(value, dict) else type(value)


def test_a_batch_reads_and_writes_such_lines():
    def read(text):
        return lines.read(lines.Line(lines.Position(), text.encode()), "chat")

    assert read(BATCH_INPUT.text).url == "/v1/chat/completions"
    refusal = read(BATCH_INPUT.text.replace("/v1/", "/v2/"))
    written = records.answered(1, "q1", Reply(200, b'{"choices": []}'), "chat-a"), records.refused(2, refusal)
    assert [shape(json.loads(line)) for line in BATCH_OUTPUT.text.splitlines()] == [
        shape(json.loads(line)) for line in written
    ]


def test_the_gate_reads_such_questions():
    questions = dataset.parse("pvc://data/eval.jsonl", QUESTIONS.text.encode())
    assert [each.expected for each in questions] == [["Lima"], ["4", "four"]]


def test_the_gateway_writes_such_an_audit_line():
    written = audit_line(RequestRecord("10.0.3.7"), datetime.now(UTC), 1.5)
    assert shape(json.loads(AUDIT.text)) == shape(json.loads(written))


def test_a_build_runs_the_commands_that_are_shown():
    shown = block_with("docs/reference/tensorrt.md", "trtllm-build").text.replace("\\\n", "").splitlines()[1:]
    build = container_of(objects_for(model="llama-3.1-70b")["build"], "build")
    spec = json.loads(variables_of(build)["LLM_LAUNCH_SPEC"])
    planned = [
        [word.removeprefix(f"{spec['workdir']}/") for word in step["command"]] for step in spec["steps"]
    ]
    assert [line.split() for line in shown] == planned
