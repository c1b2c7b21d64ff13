# Two targets: `server` (operator, gateway and store) and `runner` (the sandboxes' default image, and their supervisor).
# Each copies the project's code last, so that a change to it rebuilds only small layers.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
COPY image/apt-install /usr/local/sbin/
RUN sh /usr/local/sbin/apt-install ca-certificates python3 python3-pip-whl \
    && groupadd --gid 65532 witnessbox \
    && useradd --uid 65532 --gid 65532 --home-dir /tmp --no-create-home --no-log-init witnessbox

FROM python AS server
COPY requirements/server.txt /usr/src/
# Both secrets are optional. They let pip use a private index without leaving a trace of it in a layer.
RUN --mount=type=secret,id=pip.conf --mount=type=secret,id=ca.crt \
    if [ -s /run/secrets/ca.crt ]; then export PIP_CERT=/run/secrets/ca.crt; fi \
    && python3 -m venv --without-pip /opt/venv \
    && PIP_CONFIG_FILE=/run/secrets/pip.conf PYTHONPATH="$(echo /usr/share/python-wheels/pip-*.whl)" \
        /opt/venv/bin/python3 -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-deps \
        --only-binary :all: --requirement /usr/src/server.txt \
    && echo /opt/witnessbox > "$(echo /opt/venv/lib/python3*/site-packages)/witnessbox.pth"
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
COPY operator/witnessbox /opt/witnessbox/witnessbox
RUN python3 -m compileall -q --invalidation-mode unchecked-hash /opt/witnessbox && chmod -R a+rX /opt/witnessbox
USER 65532:65532

FROM python AS runner
RUN sh /usr/local/sbin/apt-install bash curl git jq less make nodejs npm openssh-client patch procps \
        python-is-python3 python3-pip python3-venv python3-yaml ripgrep tzdata unzip xz-utils
ENV LANG=C.UTF-8
COPY image/bundle.py /usr/src/
RUN python3 /usr/src/bundle.py runtime
COPY operator/witnessbox/__init__.py /usr/src/witnessbox/
COPY operator/witnessbox/wire /usr/src/witnessbox/wire
COPY operator/witnessbox/changes /usr/src/witnessbox/changes
COPY operator/witnessbox/sandbox /usr/src/witnessbox/sandbox
RUN python3 /usr/src/bundle.py supervisor /usr/src/witnessbox
USER 65532:65532
