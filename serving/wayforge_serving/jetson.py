"""A bundle that runs on a Jetson with no network, and the command that builds and checks its engines there.

python -m wayforge_serving.jetson BUNDLE
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import CHUNK_PERIOD, TRACKER_RATE
from wayforge.contracts.policy import EpisodeState, Policy
from wayforge.contracts.robot import REASON_PERIOD
from wayforge.models.acceleration import Call, accelerate, disagreement, export_graphs, made_up
from wayforge.models.checkpoint import load_policy
from wayforge.models.graphs import Engine, onnx_engine
from wayforge.models.manifest import damaged, digests
from wayforge.models.onnx_session import CPU, onnx_runtime, open_session

FORMAT_VERSION, MANIFEST = 1, "bundle.json"
_TENSORRT = "TensorrtExecutionProvider"
_TOLERANCES = {"tensorrt": 2e-2, "cpu": 1e-3}  # of an output's size; TensorRT's engines are in half precision
_RATE = 10  # Hz


def write_bundle(checkpoint: Path, tracker: Path, lineage: dict, folder: Path) -> None:
    """`tracker` goes in beside a whole-body model."""
    policy = load_policy(checkpoint)
    name = "fast" if isinstance(policy, Policy) else "move"
    if not policy.graphs[name].portable:
        raise InputError("a fast system that is a VLM cannot be written as ONNX. Use the abot-n1-edge preset's.")
    recordings = export_graphs(policy, folder / "graphs", [name])
    if name == "move":
        session, rng = open_session(shutil.copy(tracker, folder / "graphs/tracker.onnx")), np.random.default_rng(0)
        (port,) = session.get_inputs()
        inputs = [{port.name: rng.normal(0, 0.3, (1, port.shape[1])).astype(np.float32)} for _ in range(4)]
        recordings["tracker"] = [(own, session.run(None, own)) for own in inputs]
    for graph, calls in recordings.items():
        stacked = {key: np.stack([inputs[key] for inputs, _ in calls]) for key in calls[0][0]}
        np.savez(folder / f"graphs/{graph}.npz", np.stack([outputs for _, outputs in calls]), **stacked)  # type: ignore[arg-type]
    shutil.copytree(checkpoint, folder / "checkpoint")
    manifest = {
        "format_version": FORMAT_VERSION,
        "graphs": list(recordings),
        "lineage": lineage,
        "files": digests(folder),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


class Bundle:
    """Opening one checks its files, builds its engines or finds them built, and holds each to its recording."""

    def __init__(self, folder: Path | str, provider: str = "tensorrt") -> None:
        self.folder, self._provider = Path(folder), provider
        self.manifest = self._read()
        self.errors, self._recordings = dict[str, float](), dict[str, list[Call]]()
        self.engines = {name: self._build(name) for name in self.manifest["graphs"]}
        self.policy = accelerate(load_policy(self.folder / "checkpoint", "cpu" if provider == "cpu" else "cuda"), None)
        """For `Runtime`. Its VLM runs in torch."""
        for name in self.engines.keys() & self.policy.graphs.keys():
            self.policy.graphs[name].engine = self.engines[name]

    def timings(self, rounds: int = 30) -> dict[str, tuple[float, float]]:
        """The worst seconds of each engine and of each whole call, beside what the robot allows."""
        policy, rng, state = self.policy, np.random.default_rng(0), EpisodeState(0)
        jobs: dict[str, tuple[Callable[[], Any], float]] = {
            name: (partial(engine, self._recordings[name][0][0]), 1 / (TRACKER_RATE if name == "tracker" else _RATE))
            for name, engine in self.engines.items()
        }
        if isinstance(policy, Policy):
            jobs["reason"] = lambda: state.remember(policy.reason([made_up(policy, 0, rng)], [state])[0]), REASON_PERIOD  # type: ignore[arg-type]
        period = 1 / _RATE if "reason" in jobs else CHUNK_PERIOD
        jobs["act"] = lambda: policy.act([made_up(policy, 0, rng)], [state]), period
        return {name: (max([_seconds(job) for _ in range(3 + rounds)][3:]), most) for name, (job, most) in jobs.items()}

    def _read(self) -> dict:
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.folder} is not a bundle ({error}). Run `wayforge export --target jetson`."
            ) from error
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.folder} has bundle format {manifest['format_version']}. Upgrade Wayforge.")
        if broken := damaged(self.folder, manifest["files"]):
            raise InputError(f"{broken} is missing, cut short or changed. Copy the bundle again.")
        return manifest

    def _build(self, name: str) -> Engine:
        file, providers = f"graphs/{name}.onnx", list[Any](CPU)
        cache = self.folder / "engines" / self.manifest["files"][file][:16]
        if self._provider == "tensorrt":
            if _TENSORRT not in onnx_runtime().get_available_providers():
                raise InputError("this ONNX Runtime has no TensorRT. Install JetPack's onnxruntime-gpu in its place.")
            cache.mkdir(parents=True, exist_ok=True)
            options = {"trt_fp16_enable": True, "trt_layer_norm_fp32_fallback": True, "trt_engine_cache_enable": True}
            providers = [(_TENSORRT, options | {"trt_engine_cache_path": str(cache)}), "CUDAExecutionProvider"]
        session = open_session(self.folder / file, providers)
        if self._provider == "tensorrt" and session.get_providers()[0] != _TENSORRT:
            raise InputError("TensorRT did not start, for the reason above. Check that it matches onnxruntime-gpu.")
        with np.load(self.folder / f"graphs/{name}.npz") as stored:
            inputs, outputs = {key: stored[key] for key in stored if key != "arr_0"}, stored["arr_0"]
        calls = [({key: own[turn] for key, own in inputs.items()}, list(outputs[turn])) for turn in range(len(outputs))]
        self._recordings[name], self.errors[name] = calls, disagreement(onnx_engine(session), calls)
        if self.errors[name] > _TOLERANCES[self._provider]:
            shutil.rmtree(cache, ignore_errors=True)
            raise InputError(f"the `{name}` engine is refused: it is {self.errors[name]:.2g} off its recording.")
        return onnx_engine(session)


def _seconds(job: Callable[[], Any]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def main() -> int:
    parser = argparse.ArgumentParser(description="Build a bundle's engines, check them, and time them.")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--provider", choices=list(_TOLERANCES), default="tensorrt", help="cpu checks it off the robot")
    arguments = parser.parse_args()
    try:
        bundle = Bundle(arguments.bundle, arguments.provider)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    timings = bundle.timings()
    for name, (seconds, most) in timings.items():
        parity = f"  differs by {bundle.errors[name]:.1e}" if name in bundle.errors else ""
        verdict = "ok" if seconds <= most else "TOO SLOW"
        print(f"{name:<8} {1000 * seconds:7.1f} of {1000 * most:4.0f} ms  {verdict}{parity}")
    return int(any(seconds > most for seconds, most in timings.values()))


if __name__ == "__main__":
    sys.exit(main())
