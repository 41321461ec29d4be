"""Keeps a Triton repository on whichever version a registry alias names."""

import time
from collections.abc import Callable
from pathlib import Path

from wayforge_flows.policies import checkpoint_folder
from wayforge_serving.repository import deploy

_POLL = 2.0  # s


def follow(policy: str, workspace: Path, repository: Path, tried: Path, alive: Callable[[], bool]) -> None:
    """`tried` is the checkpoint that is there now. Whatever goes wrong, the robots keep the release that they have."""
    said = ""
    while alive():
        time.sleep(_POLL)
        try:
            if policy.startswith("models:/") and tried != (tried := checkpoint_folder(policy, workspace, tried)):
                print(said := f"{policy} is now release {deploy(tried, repository)}.", flush=True)
        except Exception as error:
            if said != (said := f"The release stays as it is: {error}"):
                print(said, flush=True)
