# docker build --target cpu .     or     docker build --target cuda .
FROM python:3.11-slim-bookworm AS base

FROM base AS build-cpu
WORKDIR /source
COPY pyproject.toml README.md .ci/constraints.txt ./
ENV PIP_CONSTRAINT=/source/constraints.txt
COPY app app
COPY training training
COPY migrations migrations
COPY models_store models_store
RUN python -m venv /opt/loamlight && /opt/loamlight/bin/pip install --no-cache-dir .

# CUDA and cuDNN are installed as Python packages. The host needs only the NVIDIA driver and container toolkit.
FROM build-cpu AS build-cuda
RUN /opt/loamlight/bin/pip install --no-cache-dir ".[cuda]"

FROM base AS runtime
# A new volume inherits the owner of its mount point, so create /secrets with the service's user as owner.
RUN useradd --uid 10001 --create-home loamlight && install -d -o loamlight -m 755 /secrets
ENV PATH=/opt/loamlight/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/loamlight
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
ENTRYPOINT ["loamlight"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS cuda
ENV LOAMLIGHT_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
# The directory in which GKE mounts the NVIDIA driver's libraries.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=build-cuda /opt/loamlight /opt/loamlight

FROM runtime AS cpu
COPY --from=build-cpu /opt/loamlight /opt/loamlight
