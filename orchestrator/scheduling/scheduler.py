"""The driver's loop: keep the executor busy, store what comes back, and try again what can be mended."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from scsweep.errors import UnstorableResult
from scsweep.orchestrator.execution.interface import Died, Event, Executor, Failure, Job, JobResult, Outcomes, Started
from scsweep.orchestrator.planning.plan import Plan
from scsweep.orchestrator.planning.requests import Request, first_request
from scsweep.orchestrator.planning.tasks import Task
from scsweep.orchestrator.progress import Progress

from .attempt import Attempt
from .capacity import Capacity
from .queues import AttemptQueue
from .result_writer import ResultWriter
from .sizing import Sizing
from .task_inputs import TaskInputs

logger = logging.getLogger(__name__)

_SMALLEST_WINDOW = 4
_READERS_ON_A_HEAD_WITHOUT_CPUS = 2
_CHECK_SECONDS = 0.5
_PROGRAM_SETUP_SECONDS = 4 * 3600


class Scheduler:
    def __init__(
        self,
        plan: Plan,
        tasks: list[Task],
        executor: Executor,
        progress: Progress,
        on_run_end: Callable[[int], None],
        *,
        max_running: int | None = None,
        wait_for_nodes: float | None = None,
    ) -> None:
        """`on_run_end` is given the position in the manifest of each run that has ended."""
        self._plan = plan
        self._executor = executor
        self._progress = progress
        self._on_run_end = on_run_end
        self._max_running = max_running
        self._capacity = Capacity(executor, wait_for_nodes)
        self._sizing = Sizing(plan, self._capacity)
        self._writer = ResultWriter(plan, progress.warn)
        self._inputs = TaskInputs(plan, tasks, self._writer)

        self._seconds_by_method = {name: method.seconds for name, method in plan.configuration.methods.items()}
        self._cpu_queues = {name: AttemptQueue(plan, self._seconds_by_method) for name in ("prepare", "embed", "score")}
        self._gpu_queue = AttemptQueue(plan, self._seconds_by_method)
        self._running: dict[Job, Attempt] = {}
        self._n_on_gpus = 0
        self._tasks_left_by_run = Counter(index for task in tasks for index in task.run_indices)
        self._gpu_tasks_left = {task for task in tasks if first_request(plan, task).gpu_share}
        self._last_check = -math.inf
        for task in tasks:
            if task.is_first:
                self._queue_task(task)

    def run(self, check_lease: Callable[[], None] = lambda: None) -> None:
        if not self._capacity.cpus:
            self._progress.warn(
                f"The cluster has no CPUs yet. Waiting up to {self._capacity.wait_seconds:g} s for workers."
            )
        try:
            while self._running or self._gpu_queue or any(self._cpu_queues.values()):
                check_lease()
                self._start_gpu_attempts()
                self._start_cpu_attempts()
                for event in self._executor.wait(_CHECK_SECONDS):
                    self._handle(event)
                if self._executor.now() - self._last_check >= _CHECK_SECONDS:
                    self._check_running()
        finally:
            for job in self._running:
                self._executor.cancel(job)
            self._executor.release_gpu_workers(more_to_come=False)

    # Starting attempts

    def _queue_task(self, task: Task) -> None:
        self._queue(Attempt(task, first_request(self._plan, task), task.score_keys))

    def _queue(self, attempt: Attempt) -> None:
        if self._sizing.fitted(attempt).gpu_share:
            self._gpu_queue.push(attempt)
        else:
            self._cpu_queues[attempt.task.stage].push(attempt)

    @property
    def _window(self) -> int:
        """More CPU jobs than can run: the surplus starts without delay, and makes an autoscaler add nodes."""
        return max(2 * self._capacity.cpus, _SMALLEST_WINDOW)

    def _start_gpu_attempts(self) -> None:
        queue = self._gpu_queue
        max_running = self._max_running or math.inf
        # Embeddings wait in the driver's memory until they are scored, so training must not run far ahead.
        while queue and len(self._running) < max_running and len(self._cpu_queues["score"]) <= 4 * self._window:
            request = self._sizing.fitted(queue.peek())
            is_refused = self._sizing.refusal(queue.peek().task, request) is not None
            if not is_refused and not self._executor.reserve_gpu_worker(request, int(min(len(queue), max_running))):
                return
            self._start(queue.pop(), request)
        if not queue:
            self._executor.release_gpu_workers(more_to_come=bool(self._gpu_tasks_left))

    def _start_cpu_attempts(self) -> None:
        max_running = self._max_running or self._window + self._n_on_gpus
        while len(self._running) < max_running and (queue := self._next_cpu_queue()):
            attempt = queue.pop()
            self._start(attempt, self._sizing.fitted(attempt))

    def _next_cpu_queue(self) -> AttemptQueue | None:
        """Finish runs first, and open another dataset only when CPUs or GPUs would have nothing to do."""
        gpus_need_a_dataset = self._n_on_gpus and self._gpu_tasks_left and not self._gpu_queue
        stages = ["score", "prepare", "embed"] if gpus_need_a_dataset else ["score", "embed", "prepare"]
        for stage in stages:
            if self._cpu_queues[stage] and (stage != "prepare" or self._may_prepare()):
                return self._cpu_queues[stage]
        return None

    def _may_prepare(self) -> bool:
        n_preparing = sum(attempt.task.stage == "prepare" for attempt in self._running.values())
        most_datasets = max(self._capacity.cpus, self._n_on_gpus, 1) + 1
        most_readers = self._capacity.driver_node.cpus or _READERS_ON_A_HEAD_WITHOUT_CPUS
        return n_preparing + self._inputs.n_prepared < most_datasets and n_preparing < most_readers

    def _start(self, attempt: Attempt, request: Request) -> None:
        attempt.request = request
        if refusal := self._sizing.refusal(attempt.task, request):
            self._fail(attempt, Failure("error", refusal, unmeasured=True))
            return
        logger.debug(
            "submitting %s of %s with %s, attempt %d", attempt.task.stage, attempt.task, request, attempt.number
        )
        job = self._inputs.job(attempt)
        self._executor.submit(job)
        self._running[job] = attempt
        self._n_on_gpus += request.gpu_share > 0

    # Following attempts

    def _handle(self, event: Event) -> None:
        if isinstance(event, Started):
            attempt = self._running[event.job]
            attempt.where = event.where
            attempt.began = self._executor.now()
        elif isinstance(event, Died):
            self._fail(self._remove(event.job), event.failure)
        else:
            self._end_attempt(self._remove(event.job), event.result)

    def _remove(self, job: Job) -> Attempt:
        self._n_on_gpus -= job.request.gpu_share > 0
        return self._running.pop(job)

    def _check_running(self) -> None:
        """End the attempts that have run too long, or waited too long for a node."""
        self._last_check = self._executor.now()
        self._capacity.refresh()
        for job, attempt in list(self._running.items()):
            if failure := self._reason_to_stop(attempt):
                self._executor.cancel(job)
                self._fail(self._remove(job), failure)
        n_begun = sum(attempt.began is not None for attempt in self._running.values())
        self._progress.update(n_begun, slots=min(self._max_running or math.inf, max(1, self._capacity.cpus)))

    def _reason_to_stop(self, attempt: Attempt) -> Failure | None:
        task = attempt.task
        if attempt.began is None:
            refusal = self._sizing.refusal(task, attempt.request)
            return Failure("error", refusal, unmeasured=True) if refusal else None
        limit = attempt.request.time_limit
        # A worker keeps a method's time limit itself, so as to save its output and not to count its installation.
        grace = self._executor.embed_grace_seconds if task.stage == "embed" else 0
        if task.stage == "embed" and self._plan.configuration.methods[task.run.method].program is not None:
            grace += _PROGRAM_SETUP_SECONDS
        if self._executor.now() - attempt.began <= limit + grace:
            return None
        advice = f"For longer: --set {task.settings_name}.time_limit=SECONDS"
        return Failure("time", f"Stopped at the time limit of {limit:g} s. {advice}")

    # Ending attempts

    def _fail(self, attempt: Attempt, failure: Failure) -> None:
        self._end_attempt(attempt, JobResult(attempt.failed_with(failure, self._executor.now())))

    def _end_attempt(self, attempt: Attempt, result: JobResult) -> None:
        try:
            self._store_and_follow(attempt, result)
        except UnstorableResult as error:
            failure = Failure("error", str(error), unmeasured=True)
            self._store_and_follow(attempt, JobResult(attempt.failed_with(failure, self._executor.now())))

    def _store_and_follow(self, attempt: Attempt, result: JobResult) -> None:
        task = attempt.task
        outcomes = result.outcomes
        failure = _first_failure(outcomes)
        logger.debug("%s of %s ended: %s", task.stage, task, failure.reason if failure else "ok")
        if failure is None:
            self._writer.write(attempt, outcomes, final=True)
            self._sizing.learn_from(attempt, outcomes)
            if result.kept:
                self._inputs.hold(task, result.kept)
            self._end_task(task, outcomes)
        elif self._executor.starts_new_processes and (retry := self._sizing.retry_of(attempt, outcomes)):
            self._progress.warn(f"retry  {task}, with {retry.request}: {failure.reason}")
            self._writer.write(attempt, outcomes, final=False)
            self._queue(retry)
        else:
            outcomes = _marked_as_last(attempt, outcomes)
            self._writer.write(attempt, outcomes, final=True)
            self._end_task(task, outcomes)

    def _end_task(self, task: Task, outcomes: Outcomes) -> None:
        """After a failure or a skip, the tasks that follow it end too, without running."""
        failure = _first_failure(outcomes)
        skipped = next((outcome.skipped for outcome in outcomes.values() if outcome.skipped), None)
        succeeded = not failure and not skipped
        if succeeded:
            seconds = sum(outcome.info["seconds"] for outcome in outcomes.values())
            if task.stage == "embed":
                self._seconds_by_method[task.run.method] = seconds
            self._forget(task, seconds)
            for follower in task.followers:
                self._queue_task(follower)
        else:
            for ended in task.with_descendants():
                self._forget(ended, seconds=None)

        for index in task.run_indices:
            if index not in self._tasks_left_by_run:
                continue
            self._tasks_left_by_run[index] -= 1
            if not succeeded or not self._tasks_left_by_run[index]:
                del self._tasks_left_by_run[index]
                self._progress.run_ended(self._plan.manifest.runs[index], failure and failure.reason, skipped)
                self._on_run_end(index)

    def _forget(self, task: Task, seconds: float | None) -> None:
        self._progress.task_ended(task, seconds)
        self._inputs.task_ended(task)
        self._gpu_tasks_left.discard(task)


def _first_failure(outcomes: Outcomes) -> Failure | None:
    return next((outcome.failure for outcome in outcomes.values() if outcome.failure), None)


def _marked_as_last(attempt: Attempt, outcomes: Outcomes) -> Outcomes:
    """Say how far the retries went, in the failures of a kind that is retried."""
    suffix = f" Gave up after attempt {attempt.number}, with {attempt.request}."
    marked = dict(outcomes)
    for key, outcome in outcomes.items():
        if (failure := outcome.failure) and failure.cause not in ("error", "time"):
            marked[key] = replace(outcome, failure=failure._replace(reason=failure.reason + suffix))
    return marked
