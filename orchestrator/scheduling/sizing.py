"""Fitting each attempt's request to the cluster, and deciding whether a failed one is tried again."""

from scsweep.orchestrator.execution.interface import Cause, Outcomes
from scsweep.orchestrator.planning.devices import NO_GPU
from scsweep.orchestrator.planning.plan import Plan
from scsweep.orchestrator.planning.requests import Request, stated_resources
from scsweep.orchestrator.planning.tasks import Task

from .attempt import Attempt
from .capacity import Capacity
from .retry import LearnedResources, next_request


class Sizing:
    def __init__(self, plan: Plan, capacity: Capacity) -> None:
        self._plan = plan
        self._capacity = capacity
        self._learned = LearnedResources(plan.store)

    def fitted(self, attempt: Attempt) -> Request:
        """What the attempt should ask for now."""
        task = attempt.task
        request = attempt.request
        if attempt.number == 1:
            request = self._learned.apply(task.settings_name, self._plan.manifest.datasets[task.run.dataset], request)
        # An estimate is cut down to the largest node. Memory that the user stated is never cut.
        most_gb = max(self._largest_gb(task, request), stated_resources(self._plan, task).memory_gb or 0)
        return request._replace(memory_gb=min(request.memory_gb, most_gb))

    def refusal(self, task: Task, request: Request) -> str | None:
        """Why no node will run it, if so."""
        if request.gpu_share and not self._capacity.has_gpu_for(request):
            return f"{NO_GPU} Resume with one, or compute all on CPUs: --set {task.settings_name}.gpu_share=0"
        if task.stage != "prepare":
            return self._capacity.refusal(request)
        offered_gb = self._capacity.driver_node.memory_gb
        if request.memory_gb > offered_gb:
            return f"Files are read on the driver's node, which offers {offered_gb:g} GB. Lower prepare.memory_gb."
        return None

    def retry_of(self, attempt: Attempt, outcomes: Outcomes) -> Attempt | None:
        """The attempt that follows a failed one, or None to give up. It leaves out the suites that succeeded."""
        failures = {key: outcome.failure for key, outcome in outcomes.items() if outcome.failure}
        # Where suites fail in different ways, one that another attempt could mend decides.
        cause: Cause = next((failure.cause for failure in failures.values() if failure.cause != "error"), "error")
        if cause == "gpu_memory" and not attempt.request.gpu_share:
            cause = "memory"
        causes = (*attempt.earlier_causes, cause)
        request = next_request(attempt.request, causes, self._largest_gb(attempt.task, attempt.request))
        if request is None:
            return None
        score_keys = {suite: key for suite, key in attempt.score_keys.items() if key in failures}
        return Attempt(attempt.task, request, score_keys, causes)

    def learn_from(self, attempt: Attempt, outcomes: Outcomes) -> None:
        """`attempt` has succeeded."""
        task = attempt.task
        peak_mb = max(outcome.info["peak_memory_mb"] for outcome in outcomes.values())
        dataset = self._plan.manifest.datasets[task.run.dataset]
        self._learned.learn(task.settings_name, dataset, attempt.request, attempt.earlier_causes, peak_mb)

    def _largest_gb(self, task: Task, request: Request) -> float:
        if task.stage == "prepare":
            return self._capacity.driver_node.memory_gb
        return self._capacity.largest_gb(request)
