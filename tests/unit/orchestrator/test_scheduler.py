"""Scheduling and retry rules, against a fake executor."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

import scsweep
from scsweep.cohort.examples import simulate
from scsweep.orchestrator.config.sweep_file import build_sweep
from scsweep.orchestrator.driver import plan_sweep
from scsweep.orchestrator.execution.interface import NodeSize
from scsweep.orchestrator.planning.requests import Request
from scsweep.orchestrator.planning.tasks import missing_tasks
from scsweep.orchestrator.progress import Progress
from scsweep.orchestrator.scheduling.retry import LOST_ATTEMPTS, next_request
from scsweep.orchestrator.scheduling.scheduler import Scheduler
from tests.fake_executor import FakeExecutor, Script

GPU_NODE = NodeSize(2, 16, 1)


def method(name, **declaration):
    return scsweep.method(lambda data: data.X, name=name, **declaration)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Eight simulated datasets, each larger than the one before."""
    folder = tmp_path_factory.mktemp("sizes")
    for index in range(8):
        simulate("rna", 50 + index, index).write_h5ad(folder / f"d{index}.h5ad")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def schedule(files, tmp_path_factory):
    def run(executor, methods=("pca",), n_datasets=1, out=None, max_running=None, wait_for_nodes=None, **options):
        options = {"suites": ["stability"], "controls": False} | options
        out = out or tmp_path_factory.mktemp("sweep")
        plan = plan_sweep(build_sweep(files[:n_datasets], methods=methods, out=str(out), **options))
        plan.manifest.save(plan.store)
        tasks = missing_tasks(plan)
        ended = []
        progress = Progress(tasks, Console(quiet=True))
        Scheduler(
            plan, tasks, executor, progress, ended.append, max_running=max_running, wait_for_nodes=wait_for_nodes
        ).run()
        results = scsweep.load(out)
        assert len(ended) == len(set(ended)), "each run ends once"
        assert results.status()["pending"] == 0
        return results

    return run


def on_embed(**script):
    return lambda call: Script(**script) if call.stage == "embed" else Script()


def attempts(results, *columns):
    return results.attempts()[list(columns)].to_numpy().tolist()


def test_a_dataset_is_prepared_once_and_equal_runs_are_computed_once(schedule):
    executor = FakeExecutor()
    results = schedule(executor, ["pca", "ica", {"method": "pca", "name": "again"}], n_datasets=2, seeds=[0, 1])
    assert results.status()["ok"] == 12
    assert [len(executor.of(stage)) for stage in ("prepare", "embed", "score")] == [2, 8, 8]


def test_a_finished_sweep_submits_nothing(schedule):
    executor = FakeExecutor()
    schedule(executor, out=schedule(FakeExecutor()).path)
    assert executor.calls == []


def test_large_datasets_and_slow_methods_start_first(schedule):
    executor = FakeExecutor()
    methods = [method(f"takes_{seconds}", seconds=seconds) for seconds in (1, 3, 2)]
    schedule(executor, methods, n_datasets=3, max_running=1)
    assert [call.job.arguments.records[0].n_cells for call in executor.of("prepare")] == [52, 51, 50]
    assert [call.method for call in executor.of("embed")[:3]] == ["takes_3", "takes_2", "takes_1"]


def test_a_methods_measured_time_replaces_its_declared_one(schedule):
    executor = FakeExecutor(script=lambda call: Script(seconds=50 if call.method == "modest" else 1))
    schedule(executor, [method("modest", seconds=1), method("boastful", seconds=9)], n_datasets=2, max_running=1)
    assert [call.method for call in executor.of("embed")] == ["boastful", "modest", "modest", "boastful"]


def test_cpus_stay_busy_and_few_datasets_are_in_memory(schedule):
    executor = FakeExecutor(script=lambda call: Script(seconds=5))
    schedule(executor, ["pca", "ica"], n_datasets=8)
    assert executor.now() <= 5 * len(executor.calls) / 2 * 1.1
    prepared = sorted(call.began for call in executor.of("prepare"))
    embedded = sorted(call.ended for call in executor.of("embed"))
    assert all(began >= embedded[2 * (index - 3)] for index, began in enumerate(prepared) if index >= 3)


def test_running_out_of_memory_doubles_it_then_takes_a_node_then_gives_up(schedule):
    executor = FakeExecutor(script=on_embed(fails_with="memory"))
    results = schedule(executor)
    assert [(c.request.memory_gb, c.request.fresh) for c in executor.of("embed")] == [
        (1, False),
        (2, True),
        (4, True),
        (16, True),
    ]
    assert "Gave up after attempt 4, with 1 CPU, 16 GB" in results.cells()["reason"][0]
    assert executor.of("score") == []


def test_what_worked_is_where_later_runs_and_launches_start(schedule):
    def needs_three_gb(call):
        return Script(fails_with="memory" if call.stage == "embed" and call.request.memory_gb < 3 else None)

    results = schedule(FakeExecutor(script=needs_three_gb), seeds=[0, 1], max_running=1)
    assert attempts(results, "seed", "cause", "memory_gb") == [[0, "memory", 1], [0, "memory", 2], [0, "ok", 4]]
    later = FakeExecutor(script=needs_three_gb)
    schedule(later, seeds=[2], out=results.path)
    assert [call.request.memory_gb for call in later.of("embed")] == [4]
    smaller = FakeExecutor({"head": NodeSize(2, 3, 0)})
    schedule(smaller, seeds=[3], out=results.path)
    assert [call.request.memory_gb for call in smaller.of("embed")] == [3], "cut down to this cluster's nodes"


@pytest.mark.parametrize(("peak_mb", "next_gb"), [(100, 1), (1500, 2)])
def test_a_crash_teaches_only_if_the_peak_shows_that_memory_was_its_cause(schedule, peak_mb, next_gb):
    def crashes_once(call):
        return Script(dies_of="crash" if call.seed == 0 and call.number == 1 else None, peak_mb=peak_mb)

    executor = FakeExecutor(script=crashes_once)
    schedule(executor, seeds=[0, 1], max_running=1)
    assert [call.request.memory_gb for call in executor.of("embed")] == [1, 2, next_gb]


@pytest.mark.parametrize(("script", "n_attempts"), [({"fails_with": "error"}, 1), ({"dies_of": "lost"}, LOST_ATTEMPTS)])
def test_an_error_is_final_and_a_lost_node_is_tried_again_unchanged(schedule, script, n_attempts):
    executor = FakeExecutor(script=on_embed(**script))
    assert schedule(executor).status()["failed"] == 1
    assert len(executor.of("embed")) == n_attempts
    assert len({call.request for call in executor.of("embed")}) == 1


def test_an_executor_without_new_processes_tries_nothing_again(schedule):
    executor = FakeExecutor(script=on_embed(fails_with="memory"))
    executor.starts_new_processes = False
    schedule(executor)
    assert len(executor.of("embed")) == 1


def test_only_the_suite_that_failed_is_tried_again(schedule):
    def script(call):
        return (
            Script(fails_with="memory", failing_suite="paper")
            if (call.stage, call.number) == ("score", 1)
            else Script()
        )

    executor = FakeExecutor(script=script)
    assert schedule(executor, suites=["paper", "stability"]).status()["ok"] == 1
    asked = [[suite.name for suite in call.job.arguments.suites.values()] for call in executor.of("score")]
    assert asked == [["paper", "stability"], ["paper"]]


def test_a_failure_to_prepare_or_a_skip_ends_only_the_runs_that_follow_it(schedule):
    def script(call):
        if call.stage == "prepare" and call.number == 1:
            return Script(fails_with="error")
        return Script(skipped="not here" if call.method == "ica" else None)

    results = schedule(FakeExecutor(script=script), ["pca", "ica"], n_datasets=2, max_running=1)
    assert results.status() == {"ok": 1, "failed": 2, "skipped": 1, "pending": 0}


def test_the_time_limit_counts_from_the_start_of_the_work(schedule):
    executor = FakeExecutor({"head": NodeSize(1, 16, 0)}, lambda call: Script(1e6 if call.method == "hangs" else 8))
    methods = [method("hangs", seconds=9), method("queued", seconds=1)]
    results = schedule(executor, methods, settings={"hangs.time_limit": 30, "queued.time_limit": 10})
    assert results.cells().set_index("method")["status"].to_dict() == {"hangs": "failed", "queued": "ok"}
    (stopped,) = executor.cancelled
    assert 30 <= stopped.ended - stopped.began <= 31
    assert "--set hangs.time_limit=SECONDS" in results.cells()["reason"][0]


def test_a_request_that_no_node_can_meet_fails_at_once_and_does_not_count_against_the_method(schedule):
    executor = FakeExecutor()
    results = schedule(executor, ["pca", "ica"], suites=["labels"], settings={"ica.memory_gb": 99})
    assert "No node can give 1 CPU, 99 GB: they offer at most 2 CPUs, 16 GB" in results.cells()["reason"][0]
    assert executor.now() < 10
    assert results.rank().set_index("method").at["ica", "role"] == "unranked"


@pytest.mark.parametrize(("joins_at", "status"), [(50, "ok"), (500, "failed")])
def test_a_promised_node_is_waited_for_but_not_for_ever(schedule, joins_at, status):
    executor = FakeExecutor(joining=[(joins_at, "large", NodeSize(8, 128, 0))])
    results = schedule(executor, settings={"pca.memory_gb": 99}, wait_for_nodes=100)
    assert results.cells()["status"][0] == status
    assert executor.now() < min(joins_at, 100) + 10


def test_a_head_without_cpus_prepares_and_waits_for_workers(schedule):
    executor = FakeExecutor({"head": NodeSize(0, 16, 0)}, joining=[(60, "worker", NodeSize(2, 16, 0))])
    assert schedule(executor).status()["ok"] == 1
    assert [call.node for call in executor.calls] == ["head", "worker", "worker"]


def test_only_embedding_holds_a_gpu_share_and_it_doubles_after_cuda_runs_out(schedule):
    def script(call):
        return Script(fails_with="gpu_memory" if 0 < call.request.gpu_share < 1 else None)

    executor = FakeExecutor({"head": GPU_NODE}, script)
    assert schedule(executor, [method("on_gpu", gpu=True), "pca"]).status()["ok"] == 2
    assert [(c.method, c.request.gpu_share) for c in executor.calls if c.request.gpu_share] == [
        ("on_gpu", 0.25),
        ("on_gpu", 0.5),
        ("on_gpu", 1),
    ]


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_every_run_ends_whatever_goes_wrong(schedule, seed):
    rng = random.Random(seed)

    def script(call):
        fault = rng.choice(
            [{"dies_of": "lost"}, {"dies_of": "crash"}, {"fails_with": "gpu_memory"}, {"fails_with": "error"}]
        )
        return Script(rng.uniform(0.1, 20), **(fault if rng.random() < 0.3 else {}))

    executor = FakeExecutor({"head": NodeSize(2, 8, 0), "gpu": GPU_NODE}, script)
    results = schedule(executor, ["pca", method("on_gpu", gpu=True)], n_datasets=3, seeds=[0, 1])
    assert results.status()["ok"] + results.status()["failed"] == 12
    assert all(call.ended is not None for call in executor.calls)


@given(st.randoms(), st.sampled_from([0.1, 0.25, 1]), st.sampled_from([1, 6, 500, math.inf]))
def test_attempts_are_bounded_and_never_ask_for_more_than_there_is(rng, share, largest):
    request, causes = Request(1, 1, share, 60), []
    while request:
        causes.append(rng.choice(["lost", "memory", "gpu_memory", "crash"]))
        before, request = request, next_request(request, causes, largest)
        assert len(causes) <= LOST_ATTEMPTS + 8
        if request:
            assert before.memory_gb <= request.memory_gb <= largest
            assert before.gpu_share <= request.gpu_share <= 1
            assert request.fresh or causes[-1] == "lost"
