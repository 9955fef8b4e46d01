"""Which requests the cluster can meet, now or once it has grown."""

import math

from scsweep.orchestrator.execution.interface import Executor, NodeSize
from scsweep.orchestrator.planning.requests import Request

DEFAULT_WAIT_SECONDS = 900.0
_ANY_CPU_NODE = NodeSize(math.inf, math.inf, gpus=0)


class Capacity:
    def __init__(self, executor: Executor, wait_for_nodes: float | None) -> None:
        """Stating `wait_for_nodes` promises that nodes of any size may come."""
        self._executor = executor
        self.wait_seconds = DEFAULT_WAIT_SECONDS if wait_for_nodes is None else wait_for_nodes
        self._any_size_may_come = bool(wait_for_nodes)
        self._seen: set[NodeSize] = set()
        self._unmet_since: dict[Request, float] = {}
        self.refresh()

    def refresh(self) -> None:
        cluster = self._executor.cluster()
        self.driver_node = cluster.nodes[cluster.driver_node]
        self.cpus = int(sum(node.cpus for node in cluster.nodes.values()))
        self._alive = set(cluster.nodes.values())
        self._launchable = cluster.launchable
        self._seen |= self._alive
        self._unmet_since = {request: at for request, at in self._unmet_since.items() if not self._fits_now(request)}

    def has_gpu(self, *, counting_promised: bool) -> bool:
        return any(node.gpus for node in (self._possible_nodes() if counting_promised else self._alive))

    def has_gpu_for(self, request: Request) -> bool:
        """Whether a GPU is there, or can be expected and has not been waited for too long."""
        return request.gpu_share > 0 and self.refusal(request._replace(cpus=1, memory_gb=0)) is None

    def largest_gb(self, request: Request) -> float:
        """The most memory of any node for this request: of those alive, else those seen, else those that may come."""
        any_memory = request._replace(memory_gb=0)
        for nodes in (self._alive, self._seen, self._possible_nodes()):
            if sizes := [node.memory_gb for node in nodes if node.fits(any_memory)]:
                return max(sizes)
        return math.inf

    def refusal(self, request: Request) -> str | None:
        """Why the request will not be met: no node can, or none has come in time."""
        if self._fits_now(request):
            return None
        if not any(node.fits(request) for node in self._possible_nodes()):
            most = NodeSize(*map(max, zip(*self._seen, strict=True)))
            offered = f"{most.cpus:g} CPUs, {most.memory_gb:g} GB and {most.gpus:g} GPUs"
            return f"No node can give {request}: they offer at most {offered}. Ask for less, or add a larger node."
        now = self._executor.now()
        since = self._unmet_since.setdefault(request._replace(time_limit=0, fresh=False), now)
        if now - since >= self.wait_seconds:
            return f"No node with {request} joined within {self.wait_seconds:g} s. Add one, or raise --wait-for-nodes."
        return None

    def _fits_now(self, request: Request) -> bool:
        return any(node.fits(request) for node in self._alive)

    def _possible_nodes(self) -> set[NodeSize]:
        """A node that was lost may be replaced, and a head without CPUs is waiting for its workers."""
        possible = {*self._seen, *self._launchable}
        head_is_alone = not self._launchable and not any(node.cpus for node in self._seen)
        if self._any_size_may_come or head_is_alone:
            possible.add(_ANY_CPU_NODE)
        return possible
