# From the repository's root:
#   docker build -f packaging/serve/Dockerfile -t tenon .
#   docker run -p 127.0.0.1:8080:8080 -v "$PWD/models:/mnt/models:ro" tenon
FROM debian:12-slim AS build
COPY . /src
RUN TENON_CMAKE_ARGS=-DTENON_PLUGIN_VULKAN=OFF /src/build.sh package

FROM debian:12-slim
RUN --mount=from=build,source=/src/dist,target=/dist \
    apt-get update && \
    apt-get install -y --no-install-recommends \
      /dist/tenon_*.deb /dist/tenon-plugin-portable_*.deb /dist/tenon-plugin-onednn_*.deb && \
    rm -rf /var/lib/apt/lists/*
USER 1000:1000
ENV TENON_CONFIG=/mnt/models/deploy.json XDG_CACHE_HOME=/tmp/cache
EXPOSE 8080
ENTRYPOINT ["tenon", "serve"]
CMD ["--listen", "0.0.0.0:8080", "--json"]
