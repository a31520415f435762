"""Runs the tests on one cluster. With --all, those marked `long` too. Never those marked `vllm`."""

import os
import subprocess
import sys
import tempfile

from llm_operator.local.cluster import Cluster

# A cluster test mostly waits for pods, so there is more work for the cores with one process more.
WORKERS = min((os.cpu_count() or 1) + 1, 4)


def run_rounds(variables):
    """Tests that must be alone on the cluster mostly wait, so those that need no cluster run meanwhile."""
    wanted = " and not vllm" + ("" if "--all" in sys.argv else " and not long")

    def start(markers, *options, **streams):
        command = [sys.executable, "-m", "pytest", "--durations=10", "-m", markers + wanted, *options]
        return subprocess.Popen(command, env=os.environ | variables, **streams)

    together = start("cluster and not alone", f"--numprocesses={WORKERS}", "--dist=loadfile").wait()
    with tempfile.TemporaryFile("w+") as log:
        others = start(
            "not cluster",
            "--numprocesses=2",
            "--dist=loadfile",
            "-p",
            "no:cacheprovider",
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        codes = [together, start("alone").wait(), others.wait()]
        log.seek(0)
        print(log.read())
    return int(any(codes))


def main():
    if Cluster.why_unavailable() or os.environ.get("LLM_OPERATOR_TEST_CLUSTER"):
        return run_rounds({})
    with tempfile.TemporaryDirectory(prefix="llm-operator-tests-") as directory:
        cluster = Cluster(directory)
        cluster.up(nodes=3, keep=False, progress=print)
        try:
            return run_rounds({"LLM_OPERATOR_TEST_CLUSTER": directory})
        finally:
            cluster.down()


if __name__ == "__main__":
    sys.exit(main())
