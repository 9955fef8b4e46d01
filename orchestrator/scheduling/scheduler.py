"""The driver's loop: keep the cluster busy, and try again what ran out of memory or was lost."""

import heapq
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ray

from scsweep.orchestrator.planning.plan import Plan, Task
from scsweep.orchestrator.planning.resources import LearnedResources, Request, after_failure
from scsweep.orchestrator.progress import Progress
from scsweep.orchestrator.ray_backend.nodes import Nodes
from scsweep.orchestrator.ray_backend.pool import Pool
from scsweep.orchestrator.ray_backend.worker import Outcomes
from scsweep.tasks.store.manifest import DatasetRecord

from .attempt import Attempt
from .result_writer import ResultWriter
from .task_inputs import TaskInputs

_SMALLEST_WINDOW = 4
_READERS_ON_A_BARE_HEAD = 2
_CHECK_SECONDS = 0.5
_SETUP_SECONDS = 4 * 3600


class Scheduler:
    def __init__(
        self,
        plan: Plan,
        tasks: list[Task],
        environment: dict[str, str],
        nodes: Nodes,
        limit: int | None,
        progress: Progress,
        on_cell_end: Callable[[int], None],
    ) -> None:
        self._plan, self._nodes, self._limit = plan, nodes, limit
        self._progress, self._on_cell_end = progress, on_cell_end
        self._pool, self._lessons = Pool(environment, nodes), LearnedResources(plan.store)
        self._recorder = ResultWriter(plan.store, plan.manifest.run_id, progress.tell)
        self._orders = TaskInputs(plan, tasks, self._recorder)
        self._queues: dict[str, list[tuple[Any, ...]]] = {lane: [] for lane in ("score", "embed", "prepare", "gpu")}
        self._arrival = itertools.count()
        self._running: dict[Any, Attempt] = {}
        self._tasks_left = Counter(index for task in tasks for index in task.waiting)
        self._gpu_tasks_left = {task for task in tasks if plan.request(task).gpu_share}
        self._seconds = {name: method.seconds for name, method in plan.configuration.methods.items()}
        self._checked = 0.0
        for task in tasks:
            if task.is_first:
                self._enqueue(task)

    def run(self, check_lease: Callable[[], None]) -> None:
        try:
            while self._running or any(self._queues.values()):
                check_lease()
                self._nodes.refresh()
                self._feed_gpus()
                self._feed_cpus()
                self._collect()
                if time.monotonic() - self._checked > _CHECK_SECONDS:
                    self._check_on_attempts()
        finally:
            for stream in self._running:
                self._pool.cancel(stream)
            self._pool.shrink(fully=True)

    def _collect(self) -> None:
        if awaited := [*self._running, *self._pool.awaited]:
            ray.wait(awaited, timeout=_CHECK_SECONDS, fetch_local=False)
        streams = list(self._running)
        while streams and (streams := ray.wait(streams, num_returns=len(streams), timeout=0, fetch_local=False)[0]):
            for stream in streams:
                if outcomes := self._running[stream].advance(self._nodes):
                    self._pool.release(stream, failed=any(outcome.failure for outcome in outcomes.values()))
                    self._conclude(self._running.pop(stream), outcomes)
            streams = [stream for stream in streams if stream in self._running]

    def _dataset(self, task: Task) -> DatasetRecord:
        return self._plan.manifest.datasets[task.cell.dataset]

    def _enqueue(self, task: Task) -> None:
        """Retries first, then large datasets and slow methods, so that no long task runs alone at the end."""
        lane = "gpu" if self._request(task).gpu_share else task.stage
        order = (not task.causes, -self._dataset(task).n_cells, -self._seconds[task.cell.method], next(self._arrival))
        heapq.heappush(self._queues[lane], (*order, task))

    def _request(self, task: Task) -> Request:
        """A stated request stands as it is. An estimate, or a lesson from another cluster, must fit a node."""
        request = task.retry or self._lessons.apply(task.owner, self._dataset(task), self._plan.request(task))
        if not self._nodes.uses_gpu(request):
            request = request._replace(gpu_share=0)
        most = max(self._largest_gb(task, request), self._plan.wishes(task).memory_gb or 0)
        return request._replace(memory_gb=min(request.memory_gb, most))

    def _largest_gb(self, task: Task, request: Request) -> float:
        return self._nodes.home.memory_gb if task.stage == "prepare" else self._nodes.largest_gb(request)

    def _refusal(self, task: Task, request: Request) -> str | None:
        if task.stage != "prepare":
            return self._nodes.refusal(request)
        if request.memory_gb > (offered := self._nodes.home.memory_gb):
            return f"Files are read on the driver's node, which offers {offered:g} GB. Lower prepare.memory_gb."
        return None

    def _feed_gpus(self) -> None:
        queue = self._queues["gpu"]
        self._pool.notice_started()
        # Embeddings wait in the driver's memory until they are scored.
        while (
            queue and len(self._queues["score"]) <= 4 * self._window and len(self._running) < (self._limit or math.inf)
        ):
            task = queue[0][-1]
            request = self._request(task)
            if not request.gpu_share:
                self._enqueue(heapq.heappop(queue)[-1])
            elif self._refusal(task, request) or self._pool.has_actor(
                request, min(len(queue), self._limit or len(queue))
            ):
                self._start(heapq.heappop(queue)[-1], request)
            else:
                return
        if not queue:
            self._pool.shrink(fully=not self._gpu_tasks_left)

    @property
    def _window(self) -> int:
        """More than can run: the surplus waits in Ray, starts without delay, and makes an autoscaler add nodes."""
        return max(2 * self._nodes.cpus, _SMALLEST_WINDOW)

    def _feed_cpus(self) -> None:
        """Finish cells first, and open another dataset only when CPUs or GPUs would have nothing to do."""
        queues = self._queues
        while len(self._running) < (self._limit or self._window + self._pool.n_on_gpus):
            gpus_starve = self._gpu_tasks_left and not queues["gpu"] and self._pool.n_on_gpus
            lanes = ["score", "prepare", "embed"] if gpus_starve else ["score", "embed", "prepare"]
            lane = next((lane for lane in lanes if queues[lane] and (lane != "prepare" or self._may_prepare())), None)
            if lane is None:
                return
            task = heapq.heappop(queues[lane])[-1]
            if (request := self._request(task)).gpu_share:  # A GPU has come since it was queued.
                self._enqueue(task)
            else:
                self._start(task, request)

    def _may_prepare(self) -> bool:
        preparing = sum(attempt.task.stage == "prepare" for attempt in self._running.values())
        room = max(self._nodes.cpus, self._pool.n_on_gpus, 1) + 1 - self._orders.n_prepared
        return preparing < min(room, self._nodes.home.cpus or _READERS_ON_A_BARE_HEAD)

    def _start(self, task: Task, request: Request) -> None:
        task.attempts += 1
        is_program = task.stage == "embed" and self._plan.configuration.methods[task.cell.method].program
        # A program's worker keeps its time, so as to keep its log too, and not to count building its environment.
        attempt = Attempt(task, request, grace=_SETUP_SECONDS if is_program else 0)
        if refusal := self._refusal(task, request):
            self._conclude(attempt, attempt.failed("error", refusal))
        else:
            attempt.stream = self._pool.submit(
                request, *self._orders.of(task, request), at_home=task.stage == "prepare"
            )
            self._running[attempt.stream] = attempt

    def _check_on_attempts(self) -> None:
        """End those that have run too long, or waited too long for a node."""
        self._checked = time.monotonic()
        for attempt in list(self._running.values()):
            task, limit = attempt.task, attempt.request.time_limit
            if attempt.overdue:
                reason = f"Stopped at the time limit of {limit:g} s. For longer: --set {task.owner}.time_limit=SECONDS"
                outcomes = attempt.failed("time", reason)
            elif attempt.began is None and (refusal := self._refusal(task, attempt.request)):
                outcomes = attempt.failed("error", refusal)
            else:
                continue
            self._pool.cancel(attempt.stream)
            self._conclude(self._running.pop(attempt.stream), outcomes)
        self._progress.update(sum(a.began is not None for a in self._running.values()), max(1, self._nodes.cpus))

    def _conclude(self, attempt: Attempt, outcomes: Outcomes) -> None:
        task, request, retry = attempt.task, attempt.request, None
        failed = {suite: outcome for suite, outcome in outcomes.items() if outcome.failure}
        if failed:
            # Where suites fail in different ways, the one that another attempt could mend decides.
            worst = min(failed.values(), key=lambda outcome: outcome.cause == "error")
            task.causes.append("memory" if worst.cause == "gpu_memory" and not request.gpu_share else worst.cause)
            retry = after_failure(request, task.causes, self._largest_gb(task, request))
            if retry:
                self._progress.tell(f"retry  {task}, with {retry}: {worst.failure}")
            elif worst.cause not in ("error", "time"):
                tried = f" Gave up after attempt {task.attempts}, with {request}."
                outcomes = outcomes | {suite: replace(o, failure=f"{o.failure}{tried}") for suite, o in failed.items()}
        self._recorder.record(attempt, outcomes, final=retry is None)
        if retry:
            task.retry, task.suites = retry, {suite: key for suite, key in task.suites.items() if suite in failed}
            self._enqueue(task)
            return
        if not failed:
            peak = max(outcome.info["peak_memory_mb"] for outcome in outcomes.values())
            self._lessons.learn(task.owner, self._dataset(task), request, task.causes, peak)
            if task.stage == "prepare":
                self._orders.hold(task, attempt.received[1:])
        self._finish(task, outcomes)

    def _finish(self, task: Task, outcomes: Outcomes) -> None:
        failure = next((outcome.failure for outcome in outcomes.values() if outcome.failure), None)
        skipped = next((outcome.skipped for outcome in outcomes.values() if outcome.skipped), None)
        seconds = None if failure or skipped else sum(outcome.info["seconds"] for outcome in outcomes.values())
        for ended in task.family() if seconds is None else [task]:
            self._progress.task_ended(ended, seconds)
            self._orders.task_ended(ended)
            self._gpu_tasks_left.discard(ended)
        if seconds is not None:
            if task.stage == "embed":
                self._seconds[task.cell.method] = seconds
            for follower in task.followers:
                self._enqueue(follower)
        for index in task.waiting:
            if index in self._tasks_left:
                self._tasks_left[index] -= 1
                if seconds is None or not self._tasks_left[index]:
                    del self._tasks_left[index]
                    self._progress.cell_ended(self._plan.manifest.cells[index], failure, skipped)
                    self._on_cell_end(index)
