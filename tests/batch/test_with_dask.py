import sys

import pytest

from ldsproof.batch import cluster
from tests.batch.jobs import runs, words
from tests.cli.support import layout, ldsproof, logic, solution, write


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"allowed_failures": 1, "dashboard": False},
        local_directory=str(tmp_path_factory.mktemp("dask")),
        silence_logs=50,
    ) as local:
        yield local.scheduler_address


def test_results_equal_the_serial_ones(scheduler):
    write("a.yaml", logic(solution(0), solution(4), solution(0)))
    write("b.yaml", layout(reader="{row} & 7"))
    serial = ldsproof("prove", ".", "--json", "--no-cache")
    assert ldsproof("prove", ".", "--json", "--no-cache", "--scheduler", scheduler) == serial


def test_a_worker_killed_mid_run_loses_nothing(scheduler):
    assert words("a b die-once c", "d", scheduler=scheduler) == ["a", "b", "die-once", "c", "d"]
    assert runs().count("die-once") == 2


def test_a_layout_that_kills_every_worker_is_unknown(scheduler):
    assert words("die", scheduler=scheduler) == ["unknown"]


def test_a_worker_of_another_version_is_not_believed():
    assert "different version" in cluster._on_worker(lambda: "proved", "another digest").reason


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    ran = ldsproof("prove", write("a.yaml", layout()), "--scheduler", "never-reached")
    assert ran.code == 2
    assert "ldsproof[dask]" in ran.err
