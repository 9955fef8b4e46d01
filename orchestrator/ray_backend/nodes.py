"""What the cluster's nodes offer, now and once it has grown."""

import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ruamel.yaml import YAML

from scsweep.orchestrator.planning.resources import Request

DEFAULT_WAIT = 900.0
_RECOUNT_SECONDS = 2


class Shape(NamedTuple):
    cpus: float
    memory_gb: float
    gpus: float

    @classmethod
    def of(cls, resources: dict[str, Any], unstated: float = 0) -> "Shape":
        memory = resources.get("memory", unstated) / 2**30
        whole = math.floor(100 * memory) / 100 if math.isfinite(memory) else memory
        return cls(resources.get("CPU", unstated), whole, resources.get("GPU", 0))

    def fits(self, request: Request) -> bool:
        return self.cpus >= request.cpus and self.memory_gb >= request.memory_gb and self.gpus >= request.gpu_share


_ANY = Shape(math.inf, math.inf, 0)


class Nodes:
    def __init__(self, wait: float | None, *, joined: bool) -> None:
        """A stated `wait` promises that nodes of any size may come."""
        self.wait = DEFAULT_WAIT if wait is None else wait
        self.home_id = ray.get_runtime_context().get_node_id()
        self._launchable, self._most_nodes = _launcher_shapes() if joined else ([], 0)
        self._promised = [_ANY] if wait else []
        self._seen: set[Shape] = set()
        self._alive: dict[str, Shape] = {}
        self._unmet_since: dict[Request, float] = {}
        self._counted = -math.inf
        self.refresh()

    def refresh(self, *, now: bool = False) -> None:
        if now or time.monotonic() - self._counted > _RECOUNT_SECONDS:
            self._counted = time.monotonic()
            self._alive = {node["NodeID"]: Shape.of(node["Resources"]) for node in ray.nodes() if node["Alive"]}
            self._seen.update(self._alive.values())
            self._unmet_since = {request: at for request, at in self._unmet_since.items() if not self._met(request)}

    @property
    def home(self) -> Shape:
        """The driver's node."""
        return self._alive[self.home_id]

    @property
    def cpus(self) -> int:
        return int(sum(shape.cpus for shape in self._alive.values()))

    def is_alive(self, node_id: str) -> bool:
        self.refresh(now=True)
        return node_id in self._alive

    def uses_gpu(self, request: Request) -> bool:
        """Whether a GPU is there, or can be expected and has not been waited for too long."""
        smallest = request._replace(cpus=1, memory_gb=0)
        return bool(request.gpu_share) and self.refusal(smallest) is None

    def largest_gb(self, request: Request) -> float:
        """The most memory that a node for this request has. Nodes that have been seen outrank those that may come."""
        for shapes in (self._alive.values(), self._seen, self._possible()):
            if sizes := [shape.memory_gb for shape in shapes if shape.fits(request._replace(memory_gb=0))]:
                return max(sizes)
        return math.inf

    def refusal(self, request: Request) -> str | None:
        """Why the request will not be met: no node can, or none has come in time."""
        if self._met(request):
            return None
        if not any(shape.fits(request) for shape in self._possible()):
            most = Shape(*map(max, zip(*self._seen, strict=True)))
            offered = f"{most.cpus:g} CPUs, {most.memory_gb:g} GB and {most.gpus:g} GPUs"
            return f"No node can give {request}: they offer at most {offered}. Ask for less, or add a larger node."
        key = request._replace(time_limit=0, fresh=False)
        if time.monotonic() - self._unmet_since.setdefault(key, time.monotonic()) >= self.wait:
            return f"No node with {request} joined within {self.wait:g} s. Add one, or raise --wait-for-nodes."
        return None

    def _met(self, request: Request) -> bool:
        return any(shape.fits(request) for shape in set(self._alive.values()))

    def _possible(self) -> list[Shape]:
        """A node that was lost may be replaced, and a head alone is waiting for its workers."""
        coming = self._launchable if len(self._alive) < self._most_nodes else []
        unknown = [] if coming or any(shape.cpus for shape in self._seen) else [_ANY]
        return [*self._seen, *coming, *self._promised, *unknown]


def _launcher_shapes() -> tuple[list[Shape], int]:
    """The workers that the autoscaler may start, and the most nodes. `ray up` leaves its file in the head's home."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    config = YAML(typ="safe", pure=True).load(path) if path.is_file() else {}
    most, kinds = config.get("max_workers", 0), config.get("available_node_types", {}).values()
    return [Shape.of(kind.get("resources", {}), math.inf) for kind in kinds if kind.get("max_workers", most)], most + 1
