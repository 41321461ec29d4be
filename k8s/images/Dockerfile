# Every Job, the Prefect server and worker, and MLflow. DeepSpeed compiles its extensions on first use.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04
RUN apt-get update && apt-get install -y --no-install-recommends git pipx && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/venv/bin:$PATH UV_PYTHON_INSTALL_DIR=/opt/python
COPY . /app
RUN pipx run uv venv --seed --python 3.14 /opt/venv && pip install --no-cache-dir --constraint /app/constraints.txt '/app[cluster,cuda]'
ARG COMMIT
ENV WAYFORGE_COMMIT=$COMMIT HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba XDG_CACHE_HOME=/data/.cache
USER 1000:1000
WORKDIR /data
