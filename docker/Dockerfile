# Build from the repository's root: docker build -f docker/Dockerfile -t gingham .
FROM python:3.11-slim-bookworm AS build
RUN apt-get update -qq && apt-get install -qq --no-install-recommends binutils && pip install --quiet uv
COPY . /source
RUN sh /source/docker/install.sh /source /opt/gingham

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
