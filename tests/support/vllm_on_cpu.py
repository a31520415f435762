"""The tests' `vllm` program: the real one, with only what a CPU needs added to its command and environment."""

import os
import sys

ENVIRONMENT = {
    # Otherwise the first request for logprobs runs a C++ compiler for minutes.
    "TORCH_COMPILE_DISABLE": "1",
    # Otherwise the `uni` executor is replaced by one that starts another process.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
}
KV_CACHE_BYTES = 256 * 2**20


def value_of(flag, arguments):
    words = [word for argument in arguments for word in argument.split("=", 1)]
    return words[words.index(flag) + 1] if flag in words else None


def added_flags(arguments):
    if arguments[:1] != ["serve"]:
        return []
    flags = []
    # A cache that was sized for a GPU would fill the machine's memory. The last value counts.
    size = value_of("--kv-cache-memory-bytes", arguments)
    if size is None or int(size) > KV_CACHE_BYTES:
        flags += ["--kv-cache-memory-bytes", str(KV_CACHE_BYTES)]
    if value_of("--distributed-executor-backend", arguments) is None:
        flags += ["--distributed-executor-backend", "uni"]
    return flags


if __name__ == "__main__":
    given = sys.argv[1:]
    command = [sys.executable, "-P", "-m", "vllm.entrypoints.cli.main", *given, *added_flags(given)]
    os.execve(sys.executable, command, ENVIRONMENT | dict(os.environ))
