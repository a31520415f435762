"""Credentials, certificates and proxies. Every client is given its endpoint and its keys."""

import json
import ssl
import traceback

import obstore
import pytest
from huggingface_hub import close_session, constants

from llm_operator.api import tasks
from llm_operator.api.sources import Source
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.inspect_model import inspect
from llm_operator.local.components import pki
from llm_operator.portable.report import Failure
from llm_operator.transfer import buckets
from llm_operator.transfer.bucket_objects import open_object
from llm_operator.transfer.credentials import checked_settings
from llm_operator.transfer.repositories import open_repository
from tests.jobs.test_transfer import SAFE, SHARD, in_folder, on_hub
from tests.support.hub import TOKEN
from tests.support.relay import Relay
from tests.support.s3 import KEY_ID, SECRET_KEY, credentials, free_ports
from tests.transfer.test_bucket_stores import fetch_task, told

ACCOUNT = json.dumps({"private_key": "k"})


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(buckets, "RETRIES", 0)


@pytest.fixture
def read(bucket):
    bucket.put("data", {"file": b"text"})
    return lambda keys: open_object(f"{bucket.uri}/data/file", keys and bucket.mount("own", keys)).read(0, 9)


@pytest.fixture
def authority(tmp_path):
    """Its certificate, and a server's context that it vouches for."""
    issuer = pki.issue("CN=company")
    server = pki.issue("CN=server", issuer, addresses=["127.0.0.1"])
    (tmp_path / "server.pem").write_text(server.key_pem + server.certificate_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    return issuer.certificate_pem, context


@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), (" \r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_a_secret_works_as_editors_save_it(bucket, read, end, encoding):
    assert (
        read({key: (text + end).encode(encoding) for key, text in credentials(bucket.endpoint).items()})
        == b"text"
    )


def test_the_environment_gives_what_the_secret_leaves_out(bucket, read, monkeypatch):
    for key, value in credentials(bucket.endpoint).items():
        monkeypatch.setenv(key, value)
    assert read(None) == b"text"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert read({"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}) == b"text"


@pytest.mark.parametrize("key", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
@pytest.mark.parametrize("use", ["source", "store", "file"])
def test_a_wrong_credential_names_the_uri_and_the_secret_and_no_value(bucket, tmp_path, key, use):
    secret = bucket.mount("typo", credentials(bucket.endpoint) | {key: "mistyped-value"})
    uses = {
        "source": lambda: open_repository(Source(uri=bucket.uri, secret_name=secret), None),
        "store": lambda: fetch(fetch_task(in_folder(tmp_path), bucket.uri, secret)),
        "file": lambda: open_object(f"{bucket.uri}/file", secret),
    }
    with pytest.raises(Failure) as failure:
        uses[use]()
    report, logged = failure.value.report, "".join(traceback.format_exception(failure.value))
    assert (report.reason, bucket.uri in report.message) == ("BucketAccessDenied", True)
    assert "Secret typo" in report.message
    assert not any(value in logged for value in ("mistyped-value", KEY_ID, SECRET_KEY))


def test_a_missing_bucket_folder_or_server_is_named(bucket):
    def opened(uri, secret=bucket.secret):
        report = told(open_repository, Source(uri=uri, secret_name=secret), None)
        assert uri in report.message
        return report.reason, report.retry

    assert opened("s3://no-such-bucket/model") == ("BucketNotFound", False)
    assert told(open_object, "s3://no-such-bucket/file", bucket.secret).reason == "BucketNotFound"
    assert opened(f"{bucket.uri}/typo") == ("ModelNotFound", False)
    with Relay(f"http://127.0.0.1:{free_ports(1)[0]}") as dead:
        assert opened(bucket.uri, bucket.mount("dead", credentials(dead.url))) == ("BucketUnreachable", True)


def test_a_path_opens_as_a_store_too(tmp_path):
    obstore.put(*buckets.open_location(str(tmp_path / "out/a=b")), b"text")
    assert (tmp_path / "out/a=b").read_bytes() == b"text"
    with (
        pytest.raises(Failure, match="pvc://data/typo does not exist"),
        buckets.translate_errors("pvc://data/typo"),
    ):
        obstore.get(*buckets.open_location(str(tmp_path / "typo")))


@pytest.mark.parametrize("place", ["secret", "chart"])
def test_a_private_authority_is_trusted_once_it_is_given(bucket, read, authority, monkeypatch, place):
    certificate, context = authority
    with Relay(bucket.endpoint, context) as relay:
        keys = credentials(relay.url)
        assert "certificate is not trusted" in told(read, keys).message
        if place == "chart":
            monkeypatch.setenv(tasks.CA_BUNDLE_VARIABLE, certificate)
        assert read(keys | ({"ca.crt": certificate} if place == "secret" else {})) == b"text"


def test_the_hubs_client_trusts_the_charts_authority(hub, authority, monkeypatch):
    certificate, context = authority
    expected = inspect(on_hub())
    # Set, so that it is put back.
    monkeypatch.setenv("SSL_CERT_FILE", ssl.get_default_verify_paths().cafile)
    with Relay(hub.url, context) as relay:
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", relay.url)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(hub.url, relay.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        assert told(inspect, on_hub()).reason == "HubUnreachable"
        monkeypatch.setenv(tasks.CA_BUNDLE_VARIABLE, f"# Főtanúsítvány\n{certificate}")
        assert inspect(on_hub()) == expected
    close_session()


def test_an_unusable_bundle_is_the_charts_fault_and_not_the_hubs_or_the_secrets(
    hub, bucket, read, monkeypatch
):
    monkeypatch.setenv(
        tasks.CA_BUNDLE_VARIABLE, "-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----"
    )
    for report in (told(inspect, on_hub()), told(read, credentials(bucket.endpoint))):
        assert (report.reason, report.retry) == ("PlatformMisconfigured", True)
        assert "platform.transfers.caBundle" in report.message


def test_the_proxy_variables_are_followed(bucket, read, monkeypatch):
    # A server takes a proxy's form of a request too, so the relay can be the proxy.
    with Relay(bucket.endpoint) as proxy:
        for name in ("HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for exempt in ("127.0.0.1", "other.test"):
            for name in ("NO_PROXY", "no_proxy"):
                monkeypatch.setenv(name, exempt)
            assert read(credentials(bucket.endpoint)) == b"text"
            assert bool(proxy.moved["down"]) == (exempt == "other.test")


@pytest.mark.parametrize(
    ("uri", "keys", "settings"),
    [
        ("s3://b/x", credentials("https://127.0.0.1") | {"AWS_REGION": "eu-west-1"}, {"region": "eu-west-1"}),
        (
            "az://b/x",
            {"AZURE_STORAGE_ACCOUNT_NAME": "team", "AZURE_STORAGE_ACCOUNT_KEY": "a2V5"},
            {"account_name": "team", "account_key": "a2V5"},
        ),
        (
            "az://b/x",
            {"AZURE_STORAGE_ACCOUNT": "team", "AZURE_STORAGE_SAS_TOKEN": "?sig=a"},
            {"sas_key": "?sig=a"},
        ),
        ("gs://b/x", {"GOOGLE_SKIP_SIGNATURE": "true", "GOOGLE_BASE_URL": "https://127.0.0.1"}, {}),
    ],
)
def test_each_cloud_opens_with_its_usual_keys_and_without_plain_http(bucket, uri, keys, settings):
    store, key = buckets.open_location(uri, bucket.mount("cloud", keys))
    assert (key, settings.items() <= store.config.items()) == ("x", True)
    assert store.client_options["allow_http"] == "false"


@pytest.mark.parametrize("key", ["GOOGLE_SERVICE_ACCOUNT_KEY", "key.json"])
def test_googles_key_is_found_under_its_variable_or_as_a_file(key):
    assert checked_settings("gs", "own", {key: ACCOUNT}) == {"service_account_key": ACCOUNT}


@pytest.mark.parametrize(
    ("scheme", "keys", "words"),
    [
        ("s3", {"accessKey": "hidden"}, "needs AWS_ACCESS_KEY_ID"),
        ("s3", {"AWS_ACCESS_KEY_ID": "hidden"}, "AWS_SECRET_ACCESS_KEY"),
        ("s3", credentials("hidden:9000"), "AWS_ENDPOINT_URL in the Secret own must start with"),
        ("s3", credentials("http://127.0.0.1") | {"AWS_ACCESS_KEY_ID": "hidden\nb"}, "one word"),
        ("gs", {"key.json": "hidden"}, "no service account"),
        ("gs", {"key.json": json.dumps({"private_key": "hidden"})}, "cannot be opened"),
        (
            "az",
            {"AZURE_STORAGE_ACCOUNT_NAME": "a", "AZURE_STORAGE_ACCOUNT_KEY": "hidden!"},
            "cannot be opened",
        ),
    ],
)
def test_an_unusable_secret_is_refused_before_any_request(bucket, scheme, keys, words):
    report = told(buckets.open_location, f"{scheme}://b/x", bucket.mount("own", keys))
    assert (report.reason, words in report.message) == ("BucketSecretInvalid", True)
    assert "hidden" not in report.message


def test_the_hubs_token_does_not_go_to_its_file_server(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with Relay(hub.url) as files:
        hub.file_server, files.hold = files.url, TOKEN.encode()
        monkeypatch.setattr("llm_operator.transfer.hugging_face.TIMEOUT_SECONDS", 10)
        fetch(fetch_task(on_hub(), tmp_path))
    assert files.moved["down"] > len(SAFE[SHARD])
