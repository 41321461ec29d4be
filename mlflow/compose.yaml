# MLflow with its own PostgreSQL, on this machine's loopback. Its artifacts go to your S3.
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one of letters and digits}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, -U, mlflow], interval: 5s}
    restart: unless-stopped
  mlflow:
    build: {context: .., dockerfile: k8s/images/Dockerfile}
    command: [/app/mlflow/serve.sh]
    environment:
      MLFLOW_HOST: 0.0.0.0
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_ARTIFACTS_DESTINATION: ${MLFLOW_ARTIFACTS_DESTINATION:?set it to s3://BUCKET/FOLDER}
      MLFLOW_S3_ENDPOINT_URL:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
    ports: ["127.0.0.1:5000:5000"]
    depends_on: {postgres: {condition: service_healthy}}
    restart: unless-stopped
volumes:
  database:
