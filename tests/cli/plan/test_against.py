import json

import pytest

from tests.cli.samples import TEXT, text_of


@pytest.fixture
def against(plan, tmp_path):
    def against(new, *options, old=TEXT):
        (tmp_path / "old.yaml").write_text(old)
        return plan("--against=old.yaml", *options, text=new)

    return against


@pytest.mark.parametrize(
    ("edits", "change"),
    [
        ({"engine.maxSeqLen": 4096}, "Rebuild"),
        ({"engine.quantization.format": "fp8"}, "Rebuild"),
        ({"gpu.tensorParallel": 2}, "Rebuild"),
        ({"gpu.partition": "Whole"}, "Rebuild"),
        ({"model.uri": "hf://org/other"}, "Rebuild"),
        ({"model.revision": "v2"}, "Rebuild"),
        ({"engine.maxBatchSize": 8, "replicas": 3}, "Rebuild"),
        ({"serving.maxQueue": 9}, "Restart"),
        ({"serving.kvCacheFraction": 0.8}, "Restart"),
        ({"pod.labels": {"team": "a"}, "replicas": 3}, "Restart"),
        ({"serviceAccountName": "models"}, "Restart"),
        ({"replicas": 3}, "Scale"),
        ({"autoscaling.maxReplicas": 4}, "Scale"),
        ({}, "None"),
        ({"replicas": 1}, "None"),
        ({"engine.maxBatchSize": 256}, "None"),
        ({"model.revision": "main"}, "None"),
        ({"gpu.migProfile": "3g.40gb"}, "None"),
        ({"build.timeoutSeconds": 600}, "None"),
    ],
)
def test_an_edit_is_told_by_the_costliest_thing_it_leads_to(against, edits, change):
    (verdict,) = json.loads(against(text_of(edits), "-o", "json").stdout)
    assert verdict["change"] == change


def test_the_text_names_the_changed_fields_and_the_earlier_choice(against):
    lines = against(
        text_of({"gpu.partition": "Whole", "pod.labels": {"team": "private"}})
    ).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[2:5]] == [
        "Edit Rebuilds the engine, then starts new pods.",
        "Changed spec.gpu.partition, spec.pod.labels.team",
        "Was tensorrt on 1 x NVIDIA-H100-80GB-HBM3 MIG 3g.40gb.",
    ]


def test_a_renamed_deployment_is_new_and_the_old_one_goes(against):
    result = against(text_of(name="talk"), "-o", "json")
    assert json.loads(result.stdout)[0]["change"] == "Create"
    assert "chat is removed" in result.stderr


def test_either_file_may_be_empty(against):
    assert "New:" in against(TEXT, old="").stdout
    removal = against("")
    assert (removal.exit_code, removal.stdout.split(":")[0]) == (0, "chat is removed")


def test_an_edit_that_no_longer_fits_exits_1(against):
    result = against(text_of({"gpu.migProfile": "1g.10gb"}))
    assert result.exit_code == 1
    assert result.stdout.startswith("chat refused (ModelTooLarge)")
