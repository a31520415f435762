import pytest

from llm_operator.api.frontend import Ports
from llm_operator.api.serving import Serving
from llm_operator.runtimes.triton import base_command_flags, check_arguments


def test_every_listener_gets_the_address_and_its_own_port():
    ports = Ports(address="127.0.0.1", triton_http=1, triton_grpc=2, triton_metrics=3)
    assert base_command_flags("/models", ports, Serving(extra_args=["--log-verbose", "1"])) == [
        "--model-repository=/models",
        "--http-address=127.0.0.1",
        "--http-port=1",
        "--grpc-address=127.0.0.1",
        "--grpc-port=2",
        "--metrics-address=127.0.0.1",
        "--metrics-port=3",
        "--exit-timeout-secs=30",
        "--log-verbose",
        "1",
    ]


@pytest.mark.parametrize(
    "arguments",
    [[], ["--log-verbose=1"], ["--log-format", "ISO8601", "--metrics-config=summary_latencies=true"]],
)
def test_a_value_follows_its_flag_or_an_equals_sign(arguments):
    assert check_arguments(Serving(extra_args=arguments)) is None


@pytest.mark.parametrize(
    "argument",
    [
        "--http-port=9000",
        "--model-repository=/other",
        "--load-model=other",
        "--log-file=/tmp/log",
        "--cuda-memory-pool-byte-size=0:1",
        "--log-verb=1",
        "--log-verbose 1",
        ":",
        "",
    ],
)
def test_another_flag_is_refused_with_the_field_and_the_flags_allowed(argument):
    objection = check_arguments(Serving(extra_args=[argument]))
    assert objection.reason == "UnsupportedOption"
    assert objection.message.startswith("spec.serving.extraArgs: ")
    assert "--log-verbose, --log-info" in objection.message


@pytest.mark.parametrize(
    "arguments",
    [["--log-verbose"], ["--log-verbose="], ["--log-verbose=1\n"], ["--log-verbose", "--http-port=1"]],
)
def test_a_missing_or_bad_value_is_refused_with_what_the_flag_takes(arguments):
    assert "--log-verbose takes a whole number" in check_arguments(Serving(extra_args=arguments)).message
