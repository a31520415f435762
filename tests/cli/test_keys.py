import hashlib
import json
import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from llm_operator.api.access import namespace_of, new_token
from tests.cli.samples import TEXT

EXAMPLE = (Path(__file__).parents[2] / "examples/gateway.yaml").read_text()
LIMITS = {"models": ["a", "org/b"], "requestsPerMinute": 6, "tokensPerMinute": 700, "maxConcurrent": 8}


def key(name="app", namespace="team", **spec):
    return {
        "apiVersion": "llmoperator.dev/v1alpha1",
        "kind": "LLMAccessKey",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {"sha256": "ab" * 32, **spec},
    }


def sha256(token):
    return hashlib.sha256(token.encode()).hexdigest()


@pytest.fixture
def rotate(run):
    def rotate(documents, *options):
        return run("keys", "rotate", "-f", "-", "-o", "json", *options, stdin=yaml.safe_dump_all(documents))

    return rotate


def test_create_keeps_the_key_out_of_the_manifest(run):
    options = "--model=a --model=org/b --requests-per-minute=6 --tokens-per-minute=700 --max-concurrent=8"
    made = run("keys", "create", "app", "-n", "team", *options.split(), "--expires-at=2999-01-01T02:00+02:00")
    token = made.stderr.splitlines()[-1]
    assert namespace_of(token) == "team"
    assert made.output.count(token) == 1
    assert yaml.safe_load(made.stdout) == key(
        sha256=sha256(token), expiresAt="2999-01-01T00:00:00Z", **LIMITS
    )


def test_a_token_of_one_s_own_is_bound_to_its_namespace_and_never_printed(run, tmp_path):
    made = run("keys", "create", "app", "-n", "team", "--token-stdin", stdin="first\n")
    assert yaml.safe_load(made.stdout) == key(sha256=sha256("first")[:16] + sha256("team:first")[16:])
    (file := tmp_path / "key.yaml").write_text(made.stdout)
    rotated = run("keys", "rotate", "-f", str(file), "--token-stdin", "-o", "json", stdin="second")
    new = json.loads(rotated.stdout)["manifest"]
    assert new["spec"] == {"sha256": sha256("second")[:16] + sha256("team:second")[16:]}
    assert not re.search("first|second", made.output + rotated.output)
    for source, words in ((str(file), "has this token already"), ("-", "give the manifest as a file")):
        assert words in run("keys", "rotate", "-f", source, "--token-stdin", stdin="first").stderr


@pytest.mark.parametrize("token", ["", "a\nb", "é", "a" * 8001, new_token("other")], ids=range(5))
def test_a_token_that_could_never_work_is_refused(run, token):
    refused = run("keys", "create", "app", "-n", "team", "--token-stdin", stdin=token)
    assert (refused.exit_code, refused.stdout, "--token-stdin: " in refused.stderr) == (2, "", True)


def test_json_holds_both_and_no_two_keys_are_alike(run):
    first, second = (json.loads(run("keys", "create", "app", "-o", "json").output) for _ in range(2))
    assert first["manifest"] == key(namespace="default", sha256=sha256(first["key"]))
    assert first["key"] != second["key"]


def test_names_that_kubectl_would_take_for_a_flag_or_a_number_are_quoted(run):
    text = run("keys", "create", "n", "-n", "1e3", "--model=0o17").stdout
    assert all(f'"{word}"' in text for word in ("n", "1e3", "0o17"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["My Key"], "not a Kubernetes name"),
        (["app", "-n", "a.b"], "not a namespace"),
        (["app", "--model=a,b"], "--model: String should match"),
        (["app", "--requests-per-minute=0"], "--requests-per-minute: must be greater"),
        (["app", "--max-concurrent=9999999"], "--max-concurrent: must be less"),
        (["app", "--expires-in=90"], "such as 90d"),
        (["app", "--expires-in=999999999d"], "limit of 36500d"),
        (["app", "--expires-in=0s"], "never be valid"),
        (["app", "--expires-at=2001-01-01T00:00:00Z"], "never be valid"),
        (["app", "--expires-at=2999-01-01"], "no time zone"),
        (["app", "--expires-at=2999-01-01T00:00Z", "--expires-in=1d"], "not both"),
    ],
)
def test_create_names_the_wrong_option(run, arguments, words):
    refused = run("keys", "create", *arguments)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert words in refused.stderr


@pytest.mark.parametrize(("option", "hours"), [([], 24), (["--grace=1d12h"], 36), (["--grace=0s"], 0)])
def test_rotate_keeps_the_settings_and_ends_the_old_key_after_the_grace(rotate, option, hours):
    before = datetime.now(UTC).replace(microsecond=0)
    made = json.loads(rotate([key(expiresAt="2999-01-01T00:00:00Z", **LIMITS)], *option).output)
    digest, end = sha256(made["key"]), made["previous"]["spec"]["expiresAt"]
    assert namespace_of(made["key"]) == "team"
    assert made["manifest"] == key(
        f"app-{digest[:6]}", sha256=digest, expiresAt="2999-01-01T00:00:00Z", **LIMITS
    )
    assert made["previous"] == key(expiresAt=end, **LIMITS)
    assert before <= datetime.fromisoformat(end) - timedelta(hours=hours) <= datetime.now(UTC)


def test_rotate_never_lengthens_a_life_or_revives_a_key(rotate):
    old = key(expiresAt="2001-01-01T00:00:00.5+01:00")
    refused = rotate([old])
    assert (refused.exit_code, "--expires-in" in refused.stderr) == (1, True)
    assert json.loads(rotate([old], "--expires-in=1d").output)["previous"] == old


def test_a_key_that_allows_no_model_gets_a_successor_that_allows_none(rotate):
    assert json.loads(rotate([key(models=[])]).output)["manifest"]["spec"]["models"] == []


@pytest.mark.parametrize("name", ["app", "a" * 245 + ".bcdefgh"])
def test_names_do_not_grow_with_each_rotation(rotate, name):
    manifest = key(name)
    for _ in range(3):
        manifest = json.loads(rotate([manifest]).output)["manifest"]
        assert re.fullmatch(f"{name[:245]}-[0-9a-f]{{6}}", manifest["metadata"]["name"])


def test_rotate_takes_the_chosen_key_among_other_manifests(rotate):
    documents = [
        yaml.safe_load(TEXT),
        key("other"),
        key(namespace="far"),
        key(namespace=None, maxConcurrent=2),
    ]
    made = json.loads(rotate(documents, "app", "-n", "team", "--new-name=next").output)
    assert made["manifest"] == key("next", sha256=sha256(made["key"]), maxConcurrent=2)


@pytest.mark.parametrize(
    ("documents", "options", "words"),
    [
        ([], [], "no document with `kind: LLMAccessKey`"),
        ([key(), key("other")], [], "several keys; choose one with NAME and -n: team/app, team/other"),
        ([key()], ["-n", "far"], "no such key; it has: team/app"),
        ([key(namespace=None)], [], "Give it as -n"),
        ([key(maxConcurent=1)], [], "did you mean maxConcurrent?"),
        ([key(expiresAt="2999-02-30T00:00:00Z")], [], ":7: spec.expiresAt"),
        ([key("")], [], ":4: metadata.name: '' is not a Kubernetes name"),
        ([key("My Key")], [], ":4: metadata.name: 'My Key' is not a Kubernetes name"),
        ([key()], ["--new-name=app"], "must differ"),
    ],
)
def test_rotate_says_why_it_cannot(rotate, documents, options, words):
    refused = rotate(documents, *options)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert words in refused.stderr


def test_rotate_reads_json_whose_emoji_are_escaped(run):
    old = key()
    old["metadata"]["annotations"] = notes = {"owner": "\U0001f511 \\\U0001f511", "text": r"\ud83d\udd11"}
    made = json.loads(run("keys", "rotate", "-f", "-", "-o", "json", stdin=json.dumps(old)).output)
    assert made["manifest"]["metadata"]["annotations"] == notes


def test_plan_takes_the_example_with_its_key(plan):
    planned = plan("-o", "json", text=EXAMPLE)
    assert [(each["name"], each["fits"]) for each in json.loads(planned.stdout)] == [("support", True)]


def test_keys_go_through_kubectl_and_come_back_by_name(run, cluster, namespace, monkeypatch):
    monkeypatch.setenv("PATH", f"{cluster.bin}:{os.environ['PATH']}")
    cluster.kubectl(
        "apply", "-f", "-", stdin=run("keys", "create", "n", "-n", namespace, "--model=1e3").stdout
    )
    cluster.kubectl("label", "llmaccesskey", "n", "team=a", "-n", namespace)
    rotated = run("keys", "rotate", "n", "-n", namespace)
    assert not re.search("uid|resourceVersion|last-applied", rotated.stdout)
    cluster.kubectl("apply", "-f", "-", stdin=rotated.stdout)

    old, new = cluster.list("llmaccesskeys", namespace, "team=a")
    assert new["spec"] == {"sha256": sha256(rotated.stderr.splitlines()[-1]), "models": ["1e3"]}
    assert "expiresAt" in old["spec"]
    missing = run("keys", "rotate", "absent", "-n", namespace)
    assert (missing.exit_code, "not found" in missing.stderr) == (1, True)
