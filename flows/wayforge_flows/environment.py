"""Process settings that must be in place before the libraries that read them are imported."""

import os

_PRIVATE = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "0",
}
_QUIET = {
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_FAST = {
    # Otherwise glibc returns every large tensor to the kernel, and the next step pays to fault it in again.
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "OPENBLAS_NUM_THREADS": "1",
    # Torch's threads spin while they wait for each other. Beside one busy program, that slows training tenfold.
    "GOMP_SPINCOUNT": "3000",
}


def prepare() -> None:
    """Telemetry off and libraries quiet, here and in child processes, unless the user has said otherwise."""
    for name, value in (_PRIVATE | _QUIET | _FAST).items():
        os.environ.setdefault(name, value)
