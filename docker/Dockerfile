# Build from the repository's root. BASE is any Debian 12; TARGET is cpu, cuda or light.
ARG BASE=debian:12.11-slim

FROM ${BASE} AS build
ARG TARGET=cpu
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 python3-venv
COPY . /source
# Behind a proxy that re-signs TLS, pass its bundle as the secret `certificates`.
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then \
        export SSL_CERT_FILE=/run/secrets/certificates PIP_CERT=/run/secrets/certificates; \
    fi \
    && export PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/venv \
    && TARGET=${TARGET} PACKAGE=copied /source/scripts/install.sh /opt/venv \
    && if [ "${TARGET}" = cpu ]; then /opt/venv/bin/uv pip uninstall triton ninja; fi \
    && /opt/venv/bin/uv pip uninstall pip uv

FROM ${BASE}
ARG TARGET=cpu
# On a GPU, vLLM builds its Triton kernels when it starts, so that image must keep a C compiler.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libnuma1 python3 \
        $([ "${TARGET}" != cuda ] || echo gcc libc6-dev python3-dev) \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --gid 0 --create-home asr \
    && install -d -o asr -g 0 -m 775 /models /data /home/asr
COPY --from=build /opt/venv /opt/venv
COPY configs /etc/asr-server
# USER and HOME are set so that any other user id works too.
ENV PATH=/opt/venv/bin:$PATH USER=asr HOME=/home/asr HF_HOME=/models \
    ASR_DATA_DIR=/data ASR_HOST=0.0.0.0
USER 1000
WORKDIR /home/asr
VOLUME /models /data
EXPOSE 8000
# The start period covers the first download: 1.6 GB at 1 MB/s.
HEALTHCHECK --interval=15s --timeout=10s --start-period=30m --retries=12 CMD ["python3", "-c", \
    "import os, urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:%s/health' % os.environ.get('ASR_PORT', 8000))"]
# The umask lets every user of group 0 add to the model volume.
ENTRYPOINT ["sh", "-c", "umask 002 && exec asr-server \"$@\"", "--"]
CMD ["serve"]
