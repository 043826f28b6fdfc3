# Both images must be of the same Debian release, since the program links to its OpenSSL and SASL.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
ARG RUN_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BUILD_IMAGE} AS compile
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ jq libsasl2-dev libssl-dev make pkg-config \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
# Shown in the build_info metric.
ARG SPARK_OFFSET_SYNC_REVISION
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked --features kerberos \
    && install -D target/release/spark-offset-sync /out/bin/spark-offset-sync \
    && install -D -m 644 LICENSE /out/share/doc/spark-offset-sync/LICENSE \
    && scripts/notices --features kerberos >/out/share/doc/spark-offset-sync/THIRD-PARTY \
    && gzip -9n /out/share/doc/spark-offset-sync/THIRD-PARTY

FROM ${RUN_IMAGE}
# Kerberos needs kinit from krb5-user, the SASL module for Kafka, and libgssapi for HDFS.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates krb5-user libgssapi-krb5-2 libsasl2-2 libsasl2-modules-gssapi-mit libssl3 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb \
    && find / -xdev -type f -perm /6000 -exec chmod ug-s {} + \
    && groupadd --gid 65532 spark-offset-sync \
    && useradd --uid 65532 --gid 65532 --no-log-init --home-dir /nonexistent --shell /usr/sbin/nologin spark-offset-sync
COPY --from=compile /out/ /usr/local/

LABEL org.opencontainers.image.title="spark-offset-sync" \
      org.opencontainers.image.description="Makes Spark Structured Streaming jobs visible to Kafka lag monitors" \
      org.opencontainers.image.licenses="Apache-2.0"
# The ticket cache is all that is ever written, and /dev/shm is writable even under a read-only root.
ENV KRB5CCNAME=FILE:/dev/shm/spark-offset-sync.krb5cc
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/spark-offset-sync"]
CMD ["run"]
