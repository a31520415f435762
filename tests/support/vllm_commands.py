"""The vllm backend's plans, and the commands that they lead to."""

import json

from llm_operator.api import LLMDeployment
from llm_operator.api.frontend import Ports
from llm_operator.api.plan import Plan
from llm_operator.jobs.inspect_model import inspect_what_is_there
from llm_operator.models.config import read_facts
from llm_operator.planning.planner import recipe_of
from llm_operator.runtimes.protocol import Workspace
from llm_operator.runtimes.vllm import RUNTIME
from tests.support.deployments import manifest
from tests.support.model_plans import plan_on
from tests.support.models import config

H100 = "NVIDIA-H100-80GB-HBM3"
ADAPTERS = [{"name": name, "uri": f"hf://org/{name}"} for name in ("sql", "legal")]


def facts_of(name="llama-3.1-8b", **changes):
    return read_facts(config(name)).replace(**changes)


def plan_of(facts, edits=None, product=H100, gpus=8, nodes=1):
    return plan_on(facts, product, gpus, {"backend": "vllm", **(edits or {})}, nodes)


def launch(facts, plan, edits=None, root="/work"):
    """The command, and the Script with its environment."""
    assert isinstance(plan, Plan), plan
    spec = LLMDeployment.from_json(manifest(edits)).spec
    first = (recipe_of(facts, plan), spec.serving, Workspace(str(root)))
    rest = (plan.kv_cache_tokens, len(spec.adapters))
    return RUNTIME.server_command(*first, Ports(), *rest), RUNTIME.prepare_server(*first, *rest)


def flags_of(facts, edits=None):
    """By name. A switch has the empty value, and JSON is parsed."""
    command, _ = launch(facts, plan_of(facts, edits), edits)
    pairs = (argument.partition("=")[::2] for argument in command if argument.startswith("--"))
    return {name: json.loads(value) if value.startswith("{") else value for name, value in pairs}


def write_embedding_decoder(folder, changes=None):
    """With the sentence-transformers files of Qwen3-Embedding. Returns its facts."""
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [{"type": f"sentence_transformers.models.{name}", "path": path} for name, path in paths.items()]
    contents = {
        "config.json": config("qwen2.5-0.5b") | (changes or {}),
        "modules.json": modules,
        "1_Pooling/config.json": {"pooling_mode_lasttoken": True},
    }
    (folder / "1_Pooling").mkdir(parents=True)
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content))
    return inspect_what_is_there(folder).facts
