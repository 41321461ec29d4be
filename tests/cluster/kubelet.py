"""A stand-in for the kubelet. It runs each Job pod's own command as a local process, and serves its log."""

import contextlib
import os
import re
import ssl
import subprocess
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
from kubernetes.client import ApiException

NAMESPACE, JOB = "wayforge", "batch.kubernetes.io/job-name"


class Kubelet(ThreadingHTTPServer):
    def __init__(self, api, nodes, home, certificate, key):
        super().__init__(("127.0.0.1", 0), _Logs)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket, self.api, self.home = context.wrap_socket(self.socket, server_side=True), api, home
        self.processes, self.placed, self.paused, self._closing = {}, {}, False, threading.Event()
        for name, (labels, gpus) in nodes.items():
            room = {"cpu": "96", "memory": "1000Gi", "pods": "110", "nvidia.com/gpu": str(gpus)}
            status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
            status["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
            status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self.server_port}}
            api.create_node({"metadata": {"name": name, "labels": labels}, "status": status})

    def __enter__(self):
        self._threads_ = [threading.Thread(target=own) for own in (self.serve_forever, self._watch)]
        for thread in self._threads_:
            thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self.shutdown()
        for thread in self._threads_:
            thread.join()
        for name in self.live():
            self.kill(name)

    def live(self, prefix=""):
        return [name for name, own in list(self.processes.items()) if name.startswith(prefix) and own.poll() is None]

    def kill(self, name):
        """Every process of the pod, as the end of a container would."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [*(first := psutil.Process(self.processes[name].pid)).children(recursive=True), first]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        self.processes[name].wait()

    def _watch(self):
        while not self._closing.wait(0.3):
            for pod in self.api.list_namespaced_pod(NAMESPACE, label_selector=JOB).items:
                with contextlib.suppress(ApiException):  # it has just been deleted
                    if pod.spec.node_name:
                        self._tend(pod)

    def _tend(self, pod):
        name, ended = pod.metadata.name, pod.status.phase in ("Succeeded", "Failed")
        self.placed[name] = pod.spec.node_name
        if pod.metadata.deletion_timestamp:
            if name in self.live():
                self.kill(name)
            if not ended:
                self._report(pod, 137)
            self.api.delete_namespaced_pod(name, NAMESPACE, grace_period_seconds=0)
        elif name not in self.processes:
            if not self.paused and (command := self._command(pod)):
                with (self.home / name).open("wb") as log:
                    self.processes[name] = subprocess.Popen(
                        command[0], env=command[1], stdout=log, stderr=log, cwd=self.home
                    )
                self._report(pod, None)
        elif not ended and (code := self.processes[name].poll()) is not None:
            self._report(pod, code if code >= 0 else 128 - code)

    def _command(self, pod):
        """With its environment. None while it names a host that the cluster's DNS would not yet know."""
        (container,), variables = pod.spec.containers, {"OMP_NUM_THREADS": "1"}
        for own in (own for own in container.env if own.name != "OMP_NUM_THREADS"):
            if own.value_from:
                part, key = re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", own.value_from.field_ref.field_path).groups()
            variables[own.name] = getattr(pod.metadata, part)[key] if own.value_from else own.value
        line = [
            re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], "$"), own) for own in container.command
        ]
        for at, host in ((at, own.partition("=")[2]) for at, own in enumerate(line) if own.startswith("--master-addr")):
            slices = self.api.list_namespaced_endpoints(NAMESPACE).items
            names = {
                f"{address.hostname}.{own.metadata.name}"
                for own in slices
                for subset in own.subsets or ()
                for address in subset.addresses or ()
            }
            if host not in names:
                self.api.patch_namespaced_pod_status(pod.metadata.name, NAMESPACE, {"status": {"podIP": "192.0.2.1"}})
                return None
            line[at], variables["GLOO_SOCKET_IFNAME"] = "--master-addr=127.0.0.1", "lo"
        return line, os.environ | variables

    def _report(self, pod, code):
        now, container = datetime.now(UTC).strftime("%FT%TZ"), pod.spec.containers[0]
        state = (
            {"running": {"startedAt": now}} if code is None else {"terminated": {"exitCode": code, "finishedAt": now}}
        )
        own = {
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "ready": code is None,
            "restartCount": 0,
        }
        phase = "Running" if code is None else "Failed" if code else "Succeeded"
        status = {"phase": phase, "containerStatuses": [own | {"state": state}]}
        self.api.patch_namespaced_pod_status(pod.metadata.name, NAMESPACE, {"status": status})


class _Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.split("/")[3]  # /containerLogs/NAMESPACE/POD/CONTAINER
        self.send_response(200)
        self.end_headers()
        with (self.server.home / name).open("rb") as log, contextlib.suppress(OSError):
            while name in self.server.live():
                self.wfile.write(log.read())
                time.sleep(0.2)
            self.wfile.write(log.read())

    def log_message(self, *_):
        pass
