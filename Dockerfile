# Builds a wheel for Debian 12's Python 3.11, and leaves it in dist/:
#   docker build --output dist --build-arg TORCH=2.13.0 .
FROM debian:12-slim AS build
ARG TORCH=2.13.0
# An index with CPU builds of torch saves downloading CUDA.
ARG PIP_EXTRA_INDEX_URL
ENV PATH=/opt/venv/bin:$PATH
RUN apt-get update && apt-get install -y --no-install-recommends g++ python3-dev python3-venv
RUN python3 -m venv /opt/venv && pip install "torch==$TORCH" "scikit-build-core>=1.2" cmake ninja nlohmann-json
COPY . /source
RUN pip wheel --no-build-isolation --no-deps --wheel-dir /dist /source

FROM scratch
COPY --from=build /dist /
