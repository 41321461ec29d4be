#!/bin/sh
# The team's tracking server. It proxies the artifacts, so only it needs the keys to S3.
set -eu
: "${MLFLOW_BACKEND_STORE_URI:?set it to postgresql+psycopg://USER:PASSWORD@HOST/DATABASE}"
: "${MLFLOW_ARTIFACTS_DESTINATION:?set it to s3://BUCKET/FOLDER}"
export MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=1 MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
exec mlflow server --serve-artifacts --host "${MLFLOW_HOST:-127.0.0.1}" --workers "${MLFLOW_WORKERS:-2}" "$@"
