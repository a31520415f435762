"""Compares the planner's estimates with NVIDIA's aiconfigurator. docs/explanation/sizing.md has the method.

    python -m benchmarks.second_opinion

Exits with 1 if a target is missed.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.planning import SOURCE, config_of, node, planned
from benchmarks.sizing.cases import GPUS, HELD_OUT, TUNED
from llm_operator.api.deployment import DeploymentSpec
from llm_operator.api.settings import Platform
from llm_operator.hardware.nodes import read_node
from llm_operator.models.config import read_facts
from llm_operator.planning.request import Request
from tests.support.peers import environment

AICONFIGURATOR = "aiconfigurator==0.12.0"
PEER = Path(__file__).with_name("sizing") / "peer.py"
# Each figure's title, and the most that its median and its worst error may be. Under load the two assume
# different arrivals, which move time between the first token and the others.
FIGURES = {
    "ttftMs": ("First token alone, ms", 0.1, 0.25),
    "tokensPerSecond": ("Tokens/s", 0.1, 0.25),
    "tpotMs": ("Per token, ms", 0.1, None),
    "loadedTtftMs": ("First token under load, ms", None, None),
}


def config_file(model, installed):
    if "/" not in model:
        return config_of(model)
    shipped = "lib/*/site-packages/aiconfigurator_core/model_configs"
    return next(installed.glob(f"{shipped}/{model.replace('/', '--')}_config.json"))


def our_plan(case, config):
    """With CUDA graphs, which the peer's kernels were measured in."""
    spec = {
        "model": SOURCE,
        "engine": {"quantization": {"format": "fp8", "kvCache": "fp8"} if case.format == "fp8" else None},
        "gpu": {"tensorParallel": case.ranks, "pipelineParallel": 1},
        "serving": {"cudaGraphs": True},
        "objective": {
            "inputTokens": case.prompt,
            "outputTokens": case.answer,
            "concurrency": case.concurrency,
        },
    }
    facts, nodes = read_facts(json.loads(config.read_text())), [read_node(node("node", GPUS[case.gpu][0]))]
    return planned(Request(DeploymentSpec.from_json(spec), facts, nodes, Platform()))[0]


def their_figures(configs, installed):
    """It gets each model as a folder, because it would look a name up on Hugging Face."""
    with tempfile.TemporaryDirectory() as name:
        questions, answers = [], Path(name, "answers.json")
        for case, config in configs.items():
            (folder := Path(name, config.stem)).mkdir(exist_ok=True)
            shutil.copy(config, folder / "config.json")
            questions.append(case._asdict() | {"folder": str(folder), "system": GPUS[case.gpu][1]})
        ran = subprocess.run(
            [installed / "bin/python", PEER, answers],
            input=json.dumps(questions),
            text=True,
            capture_output=True,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            check=False,
        )
        if ran.returncode:
            sys.exit(f"aiconfigurator failed:\n{ran.stderr}")
        return dict(zip(configs, json.loads(answers.read_text()), strict=True))


def print_cases(ours, theirs):
    titles = " | ".join(title for title, _, _ in FIGURES.values())
    print(f"| Model | GPUs | In/out | At once | {titles} |\n|{'---|' * (4 + len(FIGURES))}")
    for case, own in ours.items():
        cells = [f"{case.model} {case.format}", f"{case.ranks} x {case.gpu}", f"{case.prompt}/{case.answer}"]
        cells.append(str(case.concurrency))
        for name in FIGURES:
            other = theirs[case][name]
            cells.append(f"{own[name]:,g} / {other:,.1f} ({own[name] / other - 1:+.0%})")
        print(f"| {' | '.join(cells)} |")


def meets_targets(groups, ours, theirs):
    """The targets are for all cases together."""
    missed = []
    print(f"\n| Median and worst error | {' | '.join(groups)} |\n|{'---|' * (1 + len(groups))}")
    for name, (title, most_median, most) in FIGURES.items():
        errors = {case: ours[case][name] / theirs[case][name] - 1 for case in ours}
        cells = (
            f"{statistics.median(abs(errors[case]) for case in cases):.1%}, "
            f"{max((errors[case] for case in cases), key=abs):+.0%}"
            for cases in groups.values()
        )
        print(f"| {title} | {' | '.join(cells)} |")
        if most_median and (median := statistics.median(map(abs, errors.values()))) > most_median:
            missed.append(f"{title}: the median error is {median:.1%}, and the target {most_median:.0%}")
        missed += [
            f"{title}: {error:+.0%} for {case}, and the target is {most:.0%}"
            for case, error in errors.items()
            if most and abs(error) > most
        ]
    judged = [name for name, (_, most_median, _) in FIGURES.items() if most_median]
    pooled = statistics.median(
        abs(ours[case][name] / theirs[case][name] - 1) for case in ours for name in judged
    )
    print(f"\nThe median error of all {len(judged) * len(ours)} figures that have a target is {pooled:.1%}.")
    print(*([f"MISSED. {each}." for each in missed] or ["All targets are met."]), sep="\n")
    return not missed


def main():
    installed = environment("aiconfigurator", AICONFIGURATOR)
    configs = {case: config_file(case.model, installed) for case in (*TUNED, *HELD_OUT)}
    ours = {case: our_plan(case, config).estimate.to_json() for case, config in configs.items()}
    theirs = their_figures(configs, installed)
    sparse = [case for case, config in configs.items() if read_facts(json.loads(config.read_text())).experts]
    groups = {"All": configs, "Tuned on": TUNED, "Held out": HELD_OUT, "With experts": sparse}
    print_cases(ours, theirs)
    counted = {f"{name} ({len(cases)})": cases for name, cases in groups.items()}
    sys.exit(0 if meets_targets(counted, ours, theirs) else 1)


if __name__ == "__main__":
    main()
