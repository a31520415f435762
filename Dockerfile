# Two targets: `operator`, the default, and `cpu`, the runtime of that backend. See docs/how-to/install.md.

# The cpu runtime needs Python 3.11 or 3.12 and glibc 2.35 or later.
ARG BASE=docker.io/library/python:3.12-slim-bookworm

FROM ${BASE} AS environment
# The base's pip fills the environment, which so needs none of its own.
ENV PIP_PYTHON=/opt/venv/bin/python3 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
RUN python3 -m venv --without-pip /opt/venv
WORKDIR /src

FROM environment AS operator-build
COPY requirements/operator.txt requirements.txt
RUN python3 -m pip install --no-deps -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY crds crds
COPY charts charts
COPY operator operator
# The lock file leaves out py-rattler, which only `llm-operator local` and `serve` use. Nothing else may be missing.
# kubernetes.aio and numpy's tests are unused, but pip cannot install part of a wheel.
RUN python3 -m pip install --no-deps . \
    && ! python3 -m pip check | grep -v 'requires py-rattler,' \
    && cd /opt/venv/lib/python3*/site-packages \
    && rm -r kubernetes/aio \
    && find numpy -name tests -prune -exec rm -r {} +

FROM environment AS cpu-build
COPY operator/llm_operator/runtimes/cpu/requirements.* ./
# Of nvidia-pytriton only the server runs, which needs none of its dependencies. CTranslate2 imports yaml.
RUN python3 -m pip install --no-deps -c requirements.txt -r requirements.in pyyaml
COPY operator/llm_operator/runtimes/cpu/image llm_cpu
RUN cd /opt/venv/lib/python3*/site-packages \
    && cp -r /src/llm_cpu . \
    && chmod -R a+rX llm_cpu \
    && python3 -m compileall -q "$PWD/llm_cpu" \
    && find numpy -name tests -prune -exec rm -r {} +

FROM ${BASE} AS runtime
# Pods have a read-only root, so Python cannot save bytecode. pip compiles what it installs,
# but the base image ships the standard library without.
RUN python3 -m compileall -q -x '/(site-packages|test|tests|idlelib)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && useradd --uid 1000 --user-group --home-dir /tmp --no-create-home app
ENV PATH=/opt/venv/bin:$PATH
USER 1000:1000

FROM runtime AS cpu
COPY --from=cpu-build /opt/venv /opt/venv

FROM runtime AS operator
COPY --from=operator-build /opt/venv /opt/venv
ENTRYPOINT ["llm-operator"]
