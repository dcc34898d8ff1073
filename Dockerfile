# topod and topoctl, on Debian.
#
#   docker build -t topod .
#   docker run -p 127.0.0.1:7433:7433 -v topod:/var/lib/topod topod --insecure
#
# Leave out --insecure once it has a certificate and an access file: see docs/operations.md.

FROM debian:12-slim AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        gcc libc6-dev meson pkg-config protobuf-c-compiler protobuf-compiler \
        libjansson-dev libmicrohttpd-dev libnghttp2-dev libprotobuf-c-dev libsqlite3-dev \
        libssl-dev libuv1-dev libyaml-dev
COPY . /src
RUN meson setup /build /src --prefix=/usr/local --libdir=lib --buildtype=release -Db_lto=true --strip -Dtests=false \
    && meson install -C /build --destdir /staged

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates libjansson4 libmicrohttpd12 libnghttp2-14 libprotobuf-c1 libsqlite3-0 \
        libssl3 libuv1 libyaml-0-2 \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 7433 topod \
    && useradd --uid 7433 --gid 7433 --home-dir /var/lib/topod --shell /usr/sbin/nologin topod \
    && install -d -o topod -g topod -m 0700 /var/lib/topod
COPY --from=build /staged/usr/local /usr/local
RUN ldconfig

# A number, so that Kubernetes can check runAsNonRoot.
USER 7433:7433
# The store goes to $XDG_STATE_HOME/topod, unless --store names etcd.
ENV XDG_STATE_HOME=/var/lib TOPOD_LISTEN=0.0.0.0:7433 TOPOD_HEALTH_LISTEN=0.0.0.0:7434
VOLUME /var/lib/topod
EXPOSE 7433 7434
HEALTHCHECK --interval=10s --timeout=5s CMD ["topoctl", "health", "--server", "127.0.0.1:7434", "--timeout", "3s"]
ENTRYPOINT ["topod"]
