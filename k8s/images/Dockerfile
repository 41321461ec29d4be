# Every Job, the Prefect server and worker, and MLflow. DeepSpeed compiles its extensions on first use.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04
RUN apt-get update && apt-get install -y --no-install-recommends git python3-dev python3-venv && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/venv/bin:$PATH
COPY . /app
RUN python3 -m venv /opt/venv && pip install --no-cache-dir --constraint /app/constraints.txt '/app[cluster,cuda]'
ARG COMMIT
ENV WAYFORGE_COMMIT=$COMMIT HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba XDG_CACHE_HOME=/data/.cache
USER 1000:1000
WORKDIR /data
