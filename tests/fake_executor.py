"""An executor that runs nothing and keeps its own clock, for testing the scheduler."""

import heapq
import itertools
from collections import deque
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scsweep.orchestrator.execution import jobs
from scsweep.orchestrator.execution.interface import (
    Cluster,
    Died,
    Executor,
    Failure,
    Finished,
    JobResult,
    NodeSize,
    Outcome,
    Started,
)
from scsweep.tasks.embed.stage import Embedded
from scsweep.tasks.score.stage import Scores
from scsweep.tasks.store.keys import from_counts_key

STAGES = {jobs.prepare_job: "prepare", jobs.embed_job: "embed", jobs.score_job: "score"}


@dataclass
class Script:
    """How one job goes."""

    seconds: float = 1
    dies_of: str | None = None
    fails_with: str | None = None
    """A cause."""
    failing_suite: str | None = None
    """The only one that `fails_with` applies to."""
    skipped: str | None = None
    peak_mb: float = 100


@dataclass
class Call:
    """A job that has been submitted, as tests see it."""

    job: object
    stage: str
    method: str | None
    seed: int | None
    number: int
    began: float | None = None
    ended: float | None = None
    node: str | None = None

    @property
    def request(self):
        return self.job.request


class FakeExecutor(Executor):
    def __init__(self, nodes=None, script=lambda call: Script(), joining=(), launchable=()):
        """`joining` has a time, a name and a size for each node that comes later. The first node is the driver's."""
        self.nodes = dict(nodes or {"head": NodeSize(2, 16, 0)})
        self.calls = []
        self.cancelled = []
        self._script = script
        self._joining = deque(sorted(joining))
        self._launchable = launchable
        self._clock = 0.0
        self._waiting = []
        self._endings = []
        self._order = itertools.count()

    def of(self, stage, method=None):
        return [call for call in self.calls if call.stage == stage and method in (None, call.method)]

    def now(self):
        return self._clock

    def cluster(self):
        return Cluster(self.nodes, next(iter(self.nodes)), self._launchable)

    def submit(self, job):
        stage = STAGES[job.function]
        method, seed = (job.arguments.method.name, job.arguments.seed) if stage == "embed" else (None, None)
        earlier = sum((call.stage, call.method, call.seed) == (stage, method, seed) for call in self.calls)
        self.calls.append(Call(job, stage, method, seed, earlier + 1))
        self._waiting.append(self.calls[-1])

    def cancel(self, job):
        (call,) = (call for call in self.calls if call.job is job)
        call.ended = self._clock
        self.cancelled.append(call)
        self._waiting = [other for other in self._waiting if other is not call]
        self._endings = sorted(ending for ending in self._endings if ending[2] is not call)

    def wait(self, seconds):
        while self._joining and self._joining[0][0] <= self._clock:
            _, name, size = self._joining.popleft()
            self.nodes[name] = size
        events = self._begin_what_fits()
        if not events:
            next_ending = self._endings[0][0] if self._endings else np.inf
            self._clock = min(next_ending, self._clock + seconds)
        while self._endings and self._endings[0][0] <= self._clock:
            _, _, call, script = heapq.heappop(self._endings)
            call.ended = self._clock
            events.append(_ending(call, script))
        return events

    def _begin_what_fits(self):
        events = []
        for call in list(self._waiting):
            call.node = next((name for name in self.nodes if self._has_room(name, call)), None)
            if call.node:
                self._waiting.remove(call)
                call.began = self._clock
                script = self._script(call)
                heapq.heappush(self._endings, (self._clock + script.seconds, next(self._order), call, script))
                events.append(Started(call.job, {"node": call.node, "pid": len(self.calls), "started": self._clock}))
        return events

    def _has_room(self, node, call):
        if call.job.on_driver_node:
            return node == self.cluster().driver_node
        requests = [call.request, *(other.request for _, _, other, _ in self._endings if other.node == node)]
        cpus = sum(request.cpus - bool(request.gpu_share) for request in requests)
        size = self.nodes[node]
        return (
            cpus <= size.cpus
            and sum(request.memory_gb for request in requests) <= size.memory_gb
            and sum(request.gpu_share for request in requests) <= size.gpus
        )


def _ending(call, script):
    if script.dies_of:
        return Died(call.job, Failure(script.dies_of, f"died of {script.dies_of}"))
    arguments = call.job.arguments
    info = {"started": call.began, "seconds": script.seconds, "peak_memory_mb": script.peak_mb}
    failed = Outcome(info, failure=Failure(script.fails_with, f"failed with {script.fails_with}"))
    if call.stage == "score":
        outcomes = {
            key: failed if script.fails_with and script.failing_suite in (None, suite.name) else _scored(suite, info)
            for key, suite in arguments.suites.items()
        }
        return Finished(call.job, JobResult(outcomes))
    if script.fails_with:
        return Finished(call.job, JobResult({arguments.key: failed}))
    if script.skipped:
        return Finished(call.job, JobResult({arguments.key: Outcome(info, skipped=script.skipped)}))
    if call.stage == "embed":
        return Finished(call.job, JobResult({arguments.key: Outcome(info, Embedded(np.eye(2), {}, False))}))
    cells = pa.table({"cell": ["a", "b"], "label": ["x", "y"], "batch": ["p", "p"]})
    tables = {record.cells_key: cells for record in arguments.records}
    needed = [suite.from_counts for suite in arguments.needs.suites if suite.from_counts]
    kept = [jobs.MATRICES, *(from_counts_key(record, need) for record in arguments.records for need in needed)]
    return Finished(call.job, JobResult({arguments.key: Outcome(info, tables)}, dict.fromkeys(kept, "a handle")))


def _scored(suite, info):
    rows = [{"metric": metric.name, "value": 0.5, "status": "ok", "reason": None} for metric in suite.metrics]
    return Outcome(info, Scores(pa.Table.from_pylist(rows), pa.table({}), {}, {}))
