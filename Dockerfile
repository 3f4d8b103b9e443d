# One image for the operator, the workers and the dashboard.

# Stages of their own, so that an edit to the code or to a tool's settings does not reinstall the libraries.
FROM python:3.14-slim AS requirements
COPY pyproject.toml image/requirements.py ./
RUN python requirements.py > /requirements.txt

FROM python:3.14-slim AS wheel
COPY pyproject.toml README.md /source/
COPY core /source/core
COPY worker /source/worker
COPY operator /source/operator
COPY dashboard /source/dashboard
COPY client /source/client
RUN pip wheel --quiet --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM python:3.14-slim
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
COPY --from=requirements /requirements.txt /opt/kubetune/
# Exact versions, as image/pins.py prints them. Without any, pip resolves the latest, as for a fresh install.
ARG PINS=""
# XGBoost loads NCCL (200 MB) only for collectives between GPUs, which kubetune does not use.
# Pods cannot write bytecode, so without it here each start would compile every module again.
RUN pip install --quiet --no-compile -r /opt/kubetune/requirements.txt $PINS \
    && pip freeze | grep '^nvidia-nccl' | xargs --no-run-if-empty pip uninstall --quiet --yes \
    && cd /usr/local/lib/python3.14 \
    && find site-packages -type d -name tests -prune -exec rm -r {} + \
    && python -m compileall -q -j 0 -x '/test/' .
COPY --from=wheel /wheel /opt/kubetune/
RUN pip install --quiet --no-deps /opt/kubetune/*.whl \
    && useradd --key UID_MAX=65532 --uid 65532 --no-log-init --home-dir /tmp kubetune
WORKDIR /app
USER 65532:65532
CMD ["kubetune", "--help"]
