# Build from the repository's root: docker build -f docker/Dockerfile -t gingham .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/tools && /opt/tools/bin/pip install --quiet uv
RUN python -m venv --without-pip /opt/gingham && /opt/tools/bin/uv pip install --quiet --no-cache --compile-bytecode \
    --python /opt/gingham/bin/python --constraint /source/requirements.lock "/source[registry]"
RUN cd /opt/gingham/lib/python3.11/site-packages && find numba pyarrow scipy -name tests -prune -exec rm -r {} + && \
    rm -r pyarrow/include plotly/labextension plotly/package_data/widgetbundle.js

FROM python:3.11-slim-bookworm
COPY --from=build /opt/gingham /opt/gingham
RUN useradd --uid 10001 --no-create-home --home-dir /data gingham && install -d -o gingham -g gingham /data
# Compiled kernels are kept in the volume, so only a worker's first start compiles them.
ENV PATH=/opt/gingham/bin:$PATH \
    NUMBA_CACHE_DIR=/data/kernels.cache \
    GINGHAM_DATA_DIR=/data \
    GINGHAM_KAFKA_LOCAL=false \
    GINGHAM_HTTP_ADDRESS=0.0.0.0:6066 \
    GINGHAM_LOGS_FORMAT=json
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 6066
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/readyz', timeout=5)"]
ENTRYPOINT ["gingham"]
CMD ["run"]
