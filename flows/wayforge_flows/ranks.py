"""Several processes that train one model under DeepSpeed."""

import contextlib
import os
import sys
import uuid
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge.machine import cores
from wayforge_flows.config import RunConfig
from wayforge_flows.executor import Workers

_MARK = "WAYFORGE_RANK"


def is_rank() -> bool:
    return _MARK in os.environ


def run_ranks(config: RunConfig, work: Path, train: Callable[[], None], tick: Callable[[], None]) -> None:
    """On this machine. They meet through a file and talk on loopback, so nothing listens to the network."""
    meeting, count = (work / f"rendezvous-{uuid.uuid4().hex}").resolve(), config.ranks
    with Workers(count, max((config.workers or cores()) // count, 1)) as pool:
        pool.run((partial(_join, rank, count, meeting, config.device, train) for rank in range(count)), tick)


def _join(rank: int, count: int, meeting: Path, device: str, train: Callable[[], None]) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count))
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    as_rank(device, train, f"file://{meeting}")


def as_rank(device: str, train: Callable[[], None], rendezvous: str = "env://") -> None:
    """In a process that has torchrun's variables."""
    if not find_spec("deepspeed"):
        raise InputError("training on several GPUs needs DeepSpeed. Install `wayforge[cluster]`, on Linux.")
    os.environ.update({_MARK: "1", "DS_ACCELERATOR": "cpu" if device == "cpu" else "cuda"})
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # for ninja
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch")  # at each of DeepSpeed's exchanges
    import deepspeed
    import torch

    from wayforge.training.session import RanksFinished

    if device != "cpu":
        if (found := torch.cuda.device_count()) < (wanted := int(os.environ["LOCAL_WORLD_SIZE"])):
            raise InputError(f"gpus={wanted}, and torch finds {found}. Lower it, or try the ranks with device=cpu.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    torch.distributed.init_process_group("gloo" if device == "cpu" else "nccl", rendezvous, **place)  # type: ignore[arg-type]
    deepspeed.init_distributed(torch.distributed.get_backend(), verbose=False)
    with contextlib.suppress(RanksFinished):
        train()
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
