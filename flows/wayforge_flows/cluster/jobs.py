"""One Job at a time through Kubernetes' API: starting or finding it, watching it, and removing it."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from kubernetes import client, config
from urllib3.exceptions import HTTPError

from wayforge.contracts.errors import InputError

_POLL, _OUTAGE, _TIMEOUT = 0.5, 300, 30  # s between looks; that the API may be away; for one request
_JOB_LABEL = "batch.kubernetes.io/job-name"


class Jobs:
    def __init__(self, namespace: str) -> None:
        self._namespace, self._said, self._streams = namespace, set[str](), dict[str, threading.Thread]()
        try:
            api = config.new_client_from_config()
        except config.ConfigException:
            try:
                config.load_incluster_config()
            except config.ConfigException as error:
                raise InputError("executor=kubernetes finds no cluster. Set KUBECONFIG, or run in a pod.") from error
            api = client.ApiClient()
        self._batch, self._core, self._patience = client.BatchV1Api(api), client.CoreV1Api(api), 0

    def start(self, job: dict, *others: dict) -> None:
        """A Job of that name that is already there is adopted."""
        name = job["metadata"]["name"]
        if not (made := self._call(self._batch.create_namespaced_job, job, unless=409)):
            self._say(f"{name}: reattached")
            made = self._call(self._batch.read_namespaced_job, name, named=True)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": made.metadata.uid}
        for service in others:
            owned = service | {"metadata": service["metadata"] | {"ownerReferences": [owner]}}
            self._call(self._core.create_namespaced_service, owned, unless=409)

    def wait(self, name: str, tick: Callable[[], None]) -> str | None:
        """Why it failed, if it did."""
        while True:
            job = self._call(self._batch.read_namespaced_job, name, named=True, unless=404)
            if not job or job.metadata.deletion_timestamp:
                raise InputError(f"the Job {name} was deleted. Run the command again to resume.")
            pods = self._call(self._core.list_namespaced_pod, label_selector=f"{_JOB_LABEL}={name}").items
            for pod in pods:
                self._follow(pod)
            for event in () if pods else self._refusals(name):
                self._say(f"{name} has no pods: {event.message}")
            tick()
            if ended := [own for own in job.status.conditions or () if own.type in ("Complete", "Failed")]:
                while self._streams:
                    self._streams.popitem()[1].join(2)
                return None if ended[0].type == "Complete" else " ".join([f"{ended[0].message}.", *_endings(pods)][:4])
            time.sleep(_POLL)

    def remove(self, label: str, but: str = "") -> None:
        """Delete the Jobs with a label, and wait until their pods and Services are gone."""
        while found := [
            job.metadata
            for job in self._call(self._batch.list_namespaced_job, label_selector=label).items
            if job.metadata.name != but
        ]:
            for own in (own for own in found if not own.deletion_timestamp):
                self._call(
                    self._batch.delete_namespaced_job, own.name, named=True, unless=404, propagation_policy="Foreground"
                )
            time.sleep(_POLL / 2)

    def _refusals(self, name: str) -> list[Any]:
        return self._call(
            self._core.list_namespaced_event, field_selector=f"involvedObject.name={name},type=Warning"
        ).items

    def _follow(self, pod: Any) -> None:
        name, states = pod.metadata.name, [own.state for own in pod.status.container_statuses or ()]
        for condition in pod.status.conditions or ():
            if (condition.type, condition.status) == ("PodScheduled", "False"):
                wanted = ", ".join(f"{key}={value}" for key, value in (pod.spec.node_selector or {}).items())
                needs = ", ".join(f"{value} {key}" for key, value in pod.spec.containers[0].resources.requests.items())
                self._say(
                    f"{name} is pending. It needs {needs}{wanted and ' on a node with '}{wanted}: {condition.message}"
                )
            elif (condition.type, condition.status) == ("DisruptionTarget", "True"):
                self._say(f"{name} was preempted, and its work will resume: {condition.message}")
        for state in states:
            if state.waiting and state.waiting.message:
                self._say(f"{name} is pending. {state.waiting.reason}: {state.waiting.message}")
            elif not state.waiting and pod.metadata.uid not in self._streams:
                self._streams[pod.metadata.uid] = threading.Thread(target=self._relay, args=(name,), daemon=True)
                self._streams[pod.metadata.uid].start()
        if pod.status.phase == "Pending" and pod.spec.node_name:  # a volume that will not mount shows only here
            for event in self._refusals(name):
                self._say(f"{name}: {event.message}")

    def _relay(self, pod: str) -> None:
        with contextlib.suppress(client.ApiException, HTTPError):  # a run is not failed for its log
            log: Any = self._core.read_namespaced_pod_log(
                pod, self._namespace, follow=True, tail_lines=200, _preload_content=False
            )
            for line in log:
                print(f"[{pod}] {line.decode(errors='replace').rstrip()}", file=sys.stderr, flush=True)

    def _say(self, news: str) -> None:
        if news not in self._said:
            self._said.add(news)
            print(news, file=sys.stderr, flush=True)

    def _call(self, method: Callable, *given: Any, named: bool = False, unless: int = 0, **options: Any) -> Any:
        """None if the status is `unless`. Once the API has answered, an outage is waited out."""
        arguments, started = (*given, self._namespace) if named else (self._namespace, *given), time.monotonic()
        while True:
            try:
                answer, self._patience = method(*arguments, _request_timeout=_TIMEOUT, **options), _OUTAGE
                return answer
            except (client.ApiException, HTTPError) as error:
                if (status := getattr(error, "status", 503)) == unless:
                    return None
                if (status < 500 and status != 429) or time.monotonic() - started >= self._patience:
                    said = getattr(error, "body", None) or error
                    raise InputError(
                        f"Kubernetes did not take a request: {said!s:.600}. Apply `k8s/` first."
                    ) from error
                time.sleep(2)


def _endings(pods: list[Any]) -> Iterator[str]:
    for pod in pods:
        for own in pod.status.container_statuses or ():
            if (end := own.state.terminated) and end.exit_code:
                yield f"{pod.metadata.name} ended with {end.exit_code} ({end.reason}). {(end.message or '')[-600:]}"
