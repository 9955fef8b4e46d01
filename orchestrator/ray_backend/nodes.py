"""The nodes that a Ray cluster has, and those that its autoscaler may add."""

import math
import time
from pathlib import Path
from typing import Any

import ray
from ruamel.yaml import YAML

from scsweep.orchestrator.execution.interface import Cluster, NodeSize

_RECOUNT_SECONDS = 2


class Nodes:
    def __init__(self, *, joined: bool) -> None:
        """`joined` is False for a private Ray, which never grows."""
        self.driver_node = ray.get_runtime_context().get_node_id()
        launcher = _launcher_file() if joined else {}
        self._max_workers = launcher.get("max_workers", 0)
        self._worker_kinds = [
            _node_size(kind.get("resources", {}), unstated=math.inf)
            for kind in launcher.get("available_node_types", {}).values()
            if kind.get("max_workers", self._max_workers)
        ]
        self._count()

    def cluster(self) -> Cluster:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            self._count()
        n_workers = len(self._alive) - 1
        return Cluster(self._alive, self.driver_node, self._worker_kinds if n_workers < self._max_workers else ())

    def is_alive(self, node_id: str) -> bool:
        self._count()
        return node_id in self._alive

    def _count(self) -> None:
        self._counted = time.monotonic()
        self._alive = {node["NodeID"]: _node_size(node["Resources"]) for node in ray.nodes() if node["Alive"]}


def _node_size(resources: dict[str, Any], unstated: float = 0) -> NodeSize:
    memory_gb = resources.get("memory", unstated) / 2**30
    if math.isfinite(memory_gb):
        memory_gb = math.floor(100 * memory_gb) / 100  # Down, so that a request for all of it fits.
    return NodeSize(resources.get("CPU", unstated), memory_gb, resources.get("GPU", 0))


def _launcher_file() -> dict[str, Any]:
    """`ray up` leaves its file in the head's home."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    return YAML(typ="safe", pure=True).load(path) if path.is_file() else {}
