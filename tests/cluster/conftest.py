"""Real services on loopback: a Kubernetes control plane, PostgreSQL, S3 and MLflow."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
from kubelet import Kubelet
from kubernetes import client, config

from wayforge_serving.tether import free_ports

ROOT = Path(__file__).parents[2]
NODES = {
    "cpu": ({}, 0),
    "a100-0": ({"accelerator": "a100"}, 8),
    "a100-1": ({"accelerator": "a100"}, 8),
    "rtx": ({"accelerator": "rtx"}, 4),
    "jetson": ({"accelerator": "jetson", "kubernetes.io/arch": "arm64"}, 1),
}


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            if found := condition():
                return found
        time.sleep(0.1)
    pytest.fail(f"{condition} did not come true in {seconds} s")


@pytest.fixture(scope="session", name="until")
def _until():
    return until


@pytest.fixture(scope="session", autouse=True)
def _environment():
    tools = Path(os.environ.get("CLUSTER_TOOLS", ROOT / ".cluster"), "bin")
    assert (tools / "kube-apiserver").exists(), "run these with `make test-cluster`"
    keys = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(8),
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), str(tools), os.environ["PATH"]]))
        for name, value in (keys | {"AWS_EC2_METADATA_DISABLED": "true", "KUBECONFIG": os.devnull}).items():
            patch.setenv(name, value)
        for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL", "KUBERNETES_SERVICE_HOST", "AWS_PROFILE"):
            patch.delenv(name, raising=False)
        yield


@contextlib.contextmanager
def running(log, *command, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="session", name="running")
def _running():
    return running


def answers(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).status == 200


@pytest.fixture(scope="session", name="answers")
def _answers():
    return answers


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """With `k8s/` applied. `environment` has the rights of its `flow` account alone, and `kubectl` has all."""
    home, (store, peers, port), token = tmp_path_factory.mktemp("cluster"), free_ports(3), secrets.token_hex(16)
    key, certificate, volume = home / "key.pem", home / "certificate.pem", tmp_path_factory.mktemp("volume")
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*f"openssl req -x509 -newkey rsa:2048 -nodes {subject}".split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    (home / "tokens").write_text(f"{token},admin,admin,system:masters")

    def credentials(name, secret):
        entries = {
            "cluster": {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)},
            "user": {"token": secret},
            "context": {"cluster": "test", "user": "test", "namespace": "wayforge"},
        }
        listed = {f"{kind}s": [{"name": "test", kind: entry}] for kind, entry in entries.items()}
        (home / name).write_text(
            json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test", **listed})
        )
        return str(home / name)

    admin = credentials("admin", token)

    def kubectl(*arguments, given=None):
        command = ["kubectl", "--kubeconfig", admin, "--cache-dir", home / "cache", *arguments]
        done = subprocess.run(command, input=given, capture_output=True, text=True)
        if done.returncode:
            raise OSError(done.stderr)
        return done.stdout

    etcd = f"http://127.0.0.1:{store}"
    follower = f"--kubeconfig={admin} --leader-elect=false --secure-port=0"
    commands = [
        f"etcd --data-dir={home}/etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} "
        f"--listen-peer-urls=http://127.0.0.1:{peers}",
        f"kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
        f"--secure-port={port} --tls-cert-file={certificate} --tls-private-key-file={key} --authorization-mode=RBAC "
        f"--token-auth-file={home}/tokens --service-account-key-file={key} --service-account-signing-key-file={key} "
        "--service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24 --endpoint-reconciler-type=none "
        "--disable-admission-plugins=TaintNodesByCondition --kubelet-preferred-address-types=InternalIP",
        f"kube-scheduler {follower}",
        f"kube-controller-manager {follower} --controllers=*,-node-lifecycle-controller "
        f"--flex-volume-plugin-dir={home}",
    ]
    with contextlib.ExitStack() as stack:
        for number, command in enumerate(commands):
            if number == 2:
                until(lambda: kubectl("get", "--raw", "/readyz"))
            stack.enter_context(running(home / f"{number}.log", *command.split()))
        kubectl("apply", "--warnings-as-errors", "--kustomize", ROOT / "k8s")
        disk = {"capacity": {"storage": "2Ti"}, "accessModes": ["ReadWriteMany"], "hostPath": {"path": str(volume)}}
        api = client.CoreV1Api(config.new_client_from_config(admin))
        api.create_persistent_volume({"metadata": {"name": "shared"}, "spec": disk})
        kubelet = stack.enter_context(Kubelet(api, NODES, home, certificate, key))
        until(lambda: kubectl("get", "serviceaccount", "default"))
        environment = os.environ | {
            "KUBECONFIG": credentials("flow", kubectl("create", "token", "flow", "--duration=9h").strip())
        }
        settings = "--set", "executor=kubernetes", "--set", f"kubernetes.mount={volume}"
        yield SimpleNamespace(
            kubectl=kubectl, api=api, kubelet=kubelet, volume=volume, environment=environment, settings=settings
        )


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """SeaweedFS, with a bucket `team`."""
    home, parts = tmp_path_factory.mktemp("s3"), ("master", "volume", "filer", "s3")
    ports = dict(zip([part + end for part in parts for end in (".port", ".port.grpc")], free_ports(8), strict=True))
    command = ["weed", "server", "-s3", f"-dir={home}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=200", "-volume.max=30"]
    with running(home / "log", *command, *(f"-{name}={port}" for name, port in ports.items()), cwd=home):
        url = f"http://127.0.0.1:{ports['s3.port']}"
        until(lambda: socket.create_connection(("127.0.0.1", ports["s3.port"])).close() or True)
        (store := boto3.client("s3", endpoint_url=url)).create_bucket(Bucket="team")
        yield SimpleNamespace(
            url=url,
            keys=lambda prefix: [
                own["Key"] for own in store.list_objects_v2(Bucket="team", Prefix=prefix).get("Contents", [])
            ],
        )


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    home, (port,), user = tmp_path_factory.mktemp("postgres"), free_ports(1), []
    if os.getuid() == 0:  # it refuses to run as root, and must still reach the checkout and its own folder
        shutil.chown(home, 65534)
        user = ["setpriv", "--reuid=65534", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    subprocess.run(
        [*user, "initdb", "--no-sync", "-U", "mlflow", "-A", "trust", home / "data"], check=True, capture_output=True
    )
    with running(home / "log", *user, "postgres", "-D", home / "data", "-p", port, "-h", "127.0.0.1", "-k", "", "-F"):
        until(lambda: subprocess.run(["pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)], check=True))
        yield f"postgresql+psycopg://mlflow@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="session")
def tracking(postgres, s3, tmp_path_factory):
    """`mlflow/serve.sh`. `outage()` is a block in which it is down."""
    home, (port,), stack = tmp_path_factory.mktemp("mlflow"), free_ports(1), contextlib.ExitStack()
    stores = {"MLFLOW_BACKEND_STORE_URI": postgres, "MLFLOW_ARTIFACTS_DESTINATION": "s3://team/mlflow"}
    environment = (
        os.environ | stores | {"MLFLOW_S3_ENDPOINT_URL": s3.url, "MLFLOW_PORT": str(port), "MLFLOW_WORKERS": "1"}
    )

    def start():
        stack.enter_context(running(home / "log", ROOT / "mlflow/serve.sh", env=environment, cwd=home))
        until(lambda: answers(f"http://127.0.0.1:{port}/health"))

    @contextlib.contextmanager
    def outage():
        stack.close()
        try:
            yield
        finally:
            start()

    with stack:
        start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}", outage=outage)
