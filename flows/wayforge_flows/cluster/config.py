"""Where Jobs run. The defaults are the names in `k8s/`."""

import re

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from wayforge.settings import Settings

_NAME = r"^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$"


class Pool(Settings):
    """A kind of node, and what a pod asks of it. With GPUs, that is for each of them."""

    image: str | None = None
    """By default, the cluster's."""
    selector: dict[str, str] = {}
    cpus: PositiveInt = 1
    memory: str = Field(default="6Gi", pattern=r"^\d+[GM]i$")


class Cluster(Settings):
    namespace: str = Field(default="wayforge", pattern=_NAME)
    image: str = "wayforge:0.1.0"
    claim: str = Field(default="wayforge", pattern=_NAME)
    mount: str = Field(default="/data", pattern="^/")
    """Where the claim is in every pod, and on the machine that runs the flow."""
    secret: str = Field(default="wayforge", pattern=_NAME)
    """Its keys become variables in every Job, if it exists."""
    pods: PositiveInt = 32
    """The most that share a stage's shards."""
    nodes: PositiveInt = 1
    """That train."""
    restarts: NonNegativeInt = 6
    """After failures in one Job."""
    cpu: Pool = Pool()
    gpu: Pool = Pool(selector={"accelerator": "a100"}, cpus=8, memory="96Gi")
    rtx: Pool = Pool(image="wayforge-isaac:0.1.0", selector={"accelerator": "rtx"}, cpus=6, memory="24Gi")
    jetson: Pool = Pool(
        image="wayforge-jetson:0.1.0", selector={"accelerator": "jetson", "kubernetes.io/arch": "arm64"}, memory="24Gi"
    )

    @model_validator(mode="after")
    def _isaac_has_ray_tracing(self) -> "Cluster":
        if not self.rtx.selector or re.search("[ah]100", " ".join(self.rtx.selector.values()).lower()):
            raise ValueError("rtx.selector must pick RTX nodes. Isaac Sim cannot render on an A100 or an H100")
        return self
