"""One method's runs never come from both GPUs and CPUs. The GPUs are a fake executor's."""

from contextlib import nullcontext

import pytest

import scsweep
from scsweep.orchestrator import driver
from scsweep.orchestrator.execution.interface import NodeSize
from tests.fake_executor import FakeExecutor

GPU_NODE = NodeSize(2, 16, 1)


@pytest.fixture
def launch(data, tmp_path, monkeypatch):
    def run(executor, seeds, **options):
        """Gives the GPU share of each `vae` run that was computed, and the results."""
        monkeypatch.setattr(driver, "_executor", lambda placement: nullcontext(executor))
        options |= {"out": tmp_path, "suites": "stability", "controls": False, "tracking": False}
        results = scsweep.run(data / "a.h5ad", ["vae", "pca"], seeds=seeds, **options)
        return [call.request.gpu_share for call in executor.of("embed", "vae")], results

    return run


def laptop():
    return FakeExecutor()


def server():
    return FakeExecutor({"head": GPU_NODE})


@pytest.mark.parametrize(("first", "second"), [(server, laptop), (laptop, server)])
def test_a_finished_sweep_resumes_to_nothing_on_the_other_device(launch, first, second):
    _, before = launch(first(), [0, 1])
    table = before.table()
    executor = second()
    _, after = launch(executor, [0, 1])
    assert executor.calls == [] and after.table().equals(table)


def test_a_gpu_sweep_is_not_continued_on_cpus_unless_all_of_it_is(launch):
    launch(server(), [0])
    shares, results = launch(laptop(), [0, 1])
    assert shares == [] and results.status() == {"ok": 3, "failed": 1, "skipped": 0, "pending": 0}
    assert "--set vae.gpu_share=0" in results.cells()["reason"].dropna().item()
    assert launch(laptop(), [0, 1], settings={"vae.gpu_share": 0})[0] == [0, 0]


def test_a_cpu_sweep_that_is_continued_with_a_gpu_moves_there_whole(launch, capsys):
    assert launch(laptop(), [0])[0] == [0]
    executor = server()
    assert launch(executor, [0, 1])[0] == [0.25, 0.25]
    assert len(executor.of("embed", "pca")) == 1
    assert "vae starts again on GPUs" in capsys.readouterr().err


@pytest.mark.parametrize(("joins_at", "share"), [(50, 0.25), (5000, 0)])
def test_gpu_work_waits_for_a_gpu_that_may_come_and_else_moves_to_cpus(launch, joins_at, share):
    executor = FakeExecutor(joining=[(joins_at, "gpu", GPU_NODE)], launchable=[GPU_NODE])
    # As Ray's does, it starts no GPU job before a worker holds the share.
    executor.reserve_gpu_worker = lambda request, n_queued: "gpu" in executor.nodes
    shares, results = launch(executor, [0, 1], wait_for_nodes=200)
    assert shares == [share, share] and results.status()["ok"] == 4
