"""`plan` on respelled quantities and on a quota for CPU limits."""

import json

import yaml

from tests.cli.samples import TEXT, text_of


def sized(cpu, disk, **more):
    scratch = {"storageClassName": "fast", "size": disk}
    edits = {"pod.resources.frontend.requests.cpu": cpu, "pod.scratch": scratch, "store.size": disk}
    return text_of(edits | {"build.scratch": dict(scratch)} | more)


def test_a_respelling_is_no_change(plan, tmp_path):
    (tmp_path / "old.yaml").write_text(sized("0.5", "1024Gi"))
    (verdict,) = json.loads(plan("--against=old.yaml", "-o", "json", text=sized("500m", "1Ti")).stdout)
    assert verdict["change"] == "None"
    lines = plan("--against=old.yaml", text=sized("500m", "1Ti", replicas=2)).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[2:4]] == ["Edit Only scales.", "Changed spec.replicas"]


def test_a_quota_among_the_manifests_gives_the_printed_pods_cpu_limits(plan):
    quota = {"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {"limits.cpu": "128"}}}
    objects = yaml.safe_load_all(plan("-o", "yaml", text=f"{TEXT}---\n{yaml.safe_dump(quota)}").stdout)
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Job", "Deployment")]
    limited = {
        each["name"] for pod in pods for each in pod["containers"] if "cpu" in each["resources"]["limits"]
    }
    assert limited == {"inspect", "fetch", "build", "server", "frontend"}
