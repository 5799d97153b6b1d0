# docs/fleet.md says how to build and run these. The context is the repository's root.
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt HF_HOME=/models EVERMASK_HOME=/data EVERMASK_HOST=0.0.0.0
# With g++, the encoder is compiled for the host's processor.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home evermask && install --directory --owner evermask /data
COPY constraints.txt /source/
# Where torch's publishers keep its CPU-only builds. Without it, pip takes the CUDA build, which also runs on a CPU.
ARG TORCH_INDEX=""
# The constraints pin every version.
# hadolint ignore=DL3013
RUN pip install ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch torchvision
COPY . /source
# The weights are in the image, so that a new worker starts without a download.
# hadolint ignore=DL3013
RUN pip install "/source[server]" && evermask download && chmod -R a+rX /models
USER 10001
EXPOSE 8000
ENTRYPOINT ["evermask"]
CMD ["serve"]

# torch brings CUDA's libraries. NVIDIA's container runtime adds the driver.
FROM base AS cuda
ENV EVERMASK_DEVICE=cuda NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS cpu
ENV EVERMASK_DEVICE=cpu
