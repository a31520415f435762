"""What holds for any model, spec and fleet. The cases are seeded."""

import random
from dataclasses import replace

import pytest

from llm_operator.api.plan import Plan
from llm_operator.planning.backend_order import automatic_order
from llm_operator.planning.fleet.quotas import QuotaLimit
from llm_operator.planning.placement.options import describe_plan
from llm_operator.planning.planner import make_plan, plan_with_alternatives
from tests.support import fleets
from tests.support.deployments import request_for
from tests.support.models import NAMES, config

SEEDS = range(250)
GPU_EDITS = [
    *[{}] * 6,
    {"gpu.partition": "Whole"},
    {"gpu.partition": "MIG"},
    *[{"gpu.partition": "Shared"}] * 2,
    {"gpu.nvlink": "Required"},
    {"gpu.nvlink": "Ignored"},
    {"gpu.products": [fleets.H100, fleets.L40S]},
    *({"gpu.tensorParallel": size} for size in (2, 3, 4, 8)),
    {"gpu.pipelineParallel": 2},
    {"gpu.tensorParallel": 2, "gpu.pipelineParallel": 4},
]
OTHER_EDITS = {
    "engine.quantization": [
        *({"format": name} for name in ("fp8", "int4_awq", "int8_wo")),
        {"kvCache": "fp8"},
    ],
    "engine.maxSeqLen": [512, 1024, 4096, 32768],
    "engine.maxBatchSize": [8, 256],
    "serving.kvCacheFraction": [0.3, 0.95],
    "objective": [
        {"tpotMs": 10},
        {"ttftMs": 150, "loadedTtftMs": 400, "concurrency": 4},
        {"concurrency": 48},
    ],
    "replicas": [0, 3],
    "adapters": [[{"name": "legal", "uri": "hf://org/adapter"}]],
}


def random_node(dice, name):
    count = dice.choice([1, 2, 3, 4, 8, 8])
    node = fleets.whole(
        name,
        dice.choice(list(fleets.CARDS)),
        count,
        group=dice.choice([None, 1, min(2, count), count]),
        driver=dice.choice([550, 580, 590, 590]),
        memory=dice.choice(["64Gi", "512Gi", "2Ti"]),
    )
    single = fleets.mig_single(name, dice.choice(list(fleets.H100_SLICES)), 8)
    shares, renamed = dice.choice([2, 4]), dice.random() < 0.5
    others = [
        single,
        fleets.mig_mixed(name, uncut=dice.choice([0, 2])),
        fleets.shared(node, shares, dice.choice(["time-slicing", "mps"]), renamed=renamed),
        fleets.shared(single, shares, renamed=renamed),
        fleets.vgpu(name, dice.choice([10, 40]), count),
        dice.choice([fleets.cordoned(node), fleets.tainted(node, "sku")]),
    ]
    return dice.choice([node] * 5 + others)


class Case:
    def __init__(self, seed):
        dice = random.Random(seed)
        self.model = dice.choice([*NAMES, "llama-3.1-405b", "qwen2.5-vl-7b"])
        self.edits = dice.choice(GPU_EDITS) | {
            path: dice.choice(values) for path, values in OTHER_EDITS.items() if dice.random() < 0.25
        }
        self.nodes = [random_node(dice, f"n{number}") for number in range(dice.randint(2, 7))]
        if seed % 6 == 0:
            # Many small nodes of one kind, and a model that is too large for each.
            self.model = dice.choice(["llama-3.1-70b", "codellama-34b", "mixtral-8x7b"])
            product, count = dice.choice([(fleets.L40S, 1), (fleets.L4, 2), (fleets.H100, 1)])
            rack = (fleets.whole(f"r{number}", product, count) for number in range(dice.randint(2, 8)))
            self.nodes = [self.nodes[0], *rack]
        self.newcomer = random_node(dice, dice.choice(["a", "z"]))
        self.shuffled = dice.sample(self.nodes, len(self.nodes))
        self.rest = {"single_node": dice.random() < 0.2, "has_leader_worker_set": dice.random() < 0.8}
        if dice.random() < 0.2:
            self.rest["quota_limits"] = [QuotaLimit("nvidia.com/gpu", "gpus", dice.randint(0, 4), 4)]
        self.found = plan_with_alternatives(self.request(self.nodes))

    def request(self, nodes):
        return request_for(self.edits, self.model, nodes, **self.rest)

    def landings(self, gpus):
        """The labels and the amount of each node on which the scheduler could put the pod."""
        for raw in self.nodes:
            labels, amount = (
                raw["metadata"]["labels"],
                int(raw["status"]["allocatable"].get(gpus.resource, 0)),
            )
            if gpus.node_selector.items() <= labels.items() and amount >= gpus.count:
                yield labels


@pytest.fixture(scope="module")
def cases():
    return [Case(seed) for seed in SEEDS]


@pytest.fixture(scope="module")
def fits(cases):
    return [(case, case.found.outcome) for case in cases if isinstance(case.found.outcome, Plan)]


def label(labels, gpus, name):
    return labels[f"{gpus.resource.removesuffix('.shared')}.{name}"]


def test_the_cases_cover_every_kind_of_plan_and_many_refusals(cases, fits):
    assert len(fits) > len(cases) / 3
    assert {plan.gpu.kind for _, plan in fits} == {"Whole", "MIG", "TimeSliced", "MPS", "vGPU"}
    assert {plan.gpu.nvlink for _, plan in fits} == {"Guaranteed", "BestEffort", "None"}
    assert any(plan.gpu.pipeline_parallel > 1 for _, plan in fits)
    assert {plan.backend for _, plan in fits} == {"tensorrt", "pytorch", "vllm"}
    assert sum(plan.gpu.nodes > 1 for _, plan in fits) >= 3
    assert any(plan.calibration for _, plan in fits)
    assert len({getattr(case.found.outcome, "reason", None) for case in cases}) > 8


def test_no_plan_exceeds_the_memory_of_any_gpu_that_its_pod_could_get(fits):
    for case, plan in fits:
        memory, gpu = plan.memory, plan.gpu
        sizes = [
            int(label(each, gpu, "memory")) / int(label(each, gpu, "replicas")) for each in case.landings(gpu)
        ]
        assert 0 < memory.weights_mib + memory.runtime_mib + memory.kv_cache_mib <= min(sizes)
        quantization = plan.engine.quantization
        bits = {"fp8": 8, "int8_wo": 8, "int4_awq": 4}.get(quantization and quantization.format, 16)
        parameters = case.request([]).facts.parameters
        assert memory.weights_mib * 2**20 * gpu.count * gpu.nodes >= parameters * bits / 8
        for each in case.landings(plan.calibration) if plan.calibration else ():
            assert (
                int(label(each, plan.calibration, "memory")) * 2**20 * plan.calibration.count > 2 * parameters
            )


def test_no_plan_splits_a_model_illegally_or_otherwise_than_asked(fits):
    for case, plan in fits:
        shape, tensor, pipeline = config(case.model), plan.gpu.tensor_parallel, plan.gpu.pipeline_parallel
        heads = shape.get("num_attention_heads") or shape["n_head"]
        kv_heads = shape.get("num_key_value_heads", heads)
        assert heads % tensor == 0
        assert kv_heads % tensor == 0 or tensor % kv_heads == 0
        layers = shape.get("num_hidden_layers") or shape["n_layer"]
        # Only vLLM's stages may be uneven.
        assert layers >= pipeline if plan.backend == "vllm" else layers % pipeline == 0
        assert plan.gpu.count * plan.gpu.nodes == tensor * pipeline
        assert tensor <= plan.gpu.count <= 8
        assert pipeline % plan.gpu.nodes == 0
        assert case.edits.get("gpu.tensorParallel", tensor) == tensor
        assert case.edits.get("gpu.pipelineParallel", pipeline) == pipeline


def test_no_pod_spans_slices_or_shares_or_gets_a_share_unasked_or_uncapped(fits):
    for case, plan in fits:
        for gpus in filter(None, (plan.gpu, plan.calibration)):
            for labels in case.landings(gpus):
                is_share = int(label(labels, gpus, "replicas")) > 1
                is_part = any(mark in label(labels, gpus, "product") for mark in ("-MIG-", "GRID-"))
                assert gpus.count == 1 or not (is_share or is_part)
                assert is_share == (gpus is plan.gpu and case.edits.get("gpu.partition") == "Shared")
                assert not is_share or plan.kv_cache_tokens


def test_every_plan_keeps_its_objective_and_its_quota(fits):
    for case, plan in fits:
        objective, estimate = case.edits.get("objective", {}), plan.estimate and plan.estimate.to_json()
        assert all(estimate[field] <= limit for field, limit in objective.items() if field.endswith("Ms"))
        assert plan.concurrency >= objective.get("concurrency", 1)
        for limit in case.rest.get("quota_limits", ()):
            if limit.resource == plan.gpu.resource:
                assert plan.gpu.count * plan.gpu.nodes * case.edits.get("replicas", 1) <= limit.free


def test_a_group_has_its_nodes_and_is_made_only_where_it_can_run_and_nothing_smaller_does(fits):
    for case, plan in fits:
        if plan.gpu.nodes > 1:
            assert plan.backend in ("tensorrt", "vllm")
            assert plan.gpu.kind == "Whole"
            assert case.rest["has_leader_worker_set"]
            assert not case.rest["single_node"]
            assert len(list(case.landings(plan.gpu))) >= plan.gpu.nodes
            assert not any(isinstance(make_plan(case.request([node])), Plan) for node in case.nodes)


def test_auto_passes_over_only_backends_that_do_not_fit_on_one_node_and_names_them(fits):
    for case, plan in fits:
        order = automatic_order(case.request([]))
        for earlier in order[: order.index(plan.backend)]:
            assert earlier in plan.backend_reason
            edits = case.edits | {"backend": earlier}
            found = make_plan(request_for(edits, case.model, case.nodes, **case.rest))
            assert not isinstance(found, Plan) or found.gpu.nodes > 1


def test_a_later_backend_or_a_group_is_kept_when_a_node_comes(fits):
    for case, plan in fits:
        if plan.backend == "tensorrt" and plan.gpu.nodes == 1:
            continue
        again = make_plan(replace(case.request([*case.nodes, case.newcomer]), previous=plan))
        assert describe_plan(again) == describe_plan(plan), case.edits


def test_adding_a_node_never_turns_a_fit_into_a_refusal(fits):
    for case, _ in fits:
        assert isinstance(make_plan(case.request([*case.nodes, case.newcomer])), Plan), case.edits


def test_the_order_of_nodes_changes_no_plan_no_refusal_and_no_rejected_option(cases):
    for case in cases:
        assert plan_with_alternatives(case.request(case.shuffled)) == case.found, case.edits
