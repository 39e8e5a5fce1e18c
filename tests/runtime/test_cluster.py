"""Work on a real Dask cluster of two processes, on loopback, gives what it gives here."""

import os
import socket
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import toy_scenes

from widemargin._runtime import cluster
from widemargin._runtime.cluster import Shared, cluster_threads, map_tasks, use_scheduler
from widemargin.io.tables import reading


@pytest.fixture(scope="module")
def workers():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def both_ways(workers, run_command, tmp_path, monkeypatch):
    """Runs a command here and on the cluster, and checks that both give the same output."""
    monkeypatch.chdir(tmp_path)

    def n_done():
        return sum(workers.run(lambda dask_worker: dask_worker.state.executed_count).values())

    def run(line, output=None):
        before, results = n_done(), []
        for extra in ([], ["--scheduler", workers.scheduler.address]):
            result = run_command(*line.split(), *(["--out", f"{len(extra)}{output}"] if output else []), *extra)
            assert result.status == 0, result.err
            results.append(Path(f"{len(extra)}{output}").read_bytes() if output else result.out)
        assert results[0] == results[1]
        assert n_done() > before
        return results[0]

    return run


def test_by_default_tasks_run_on_threads_in_order():
    found = list(map_tasks(lambda base, n: (base + n, os.getpid()), 10, iter(range(50)), n_jobs=2))
    assert found == [(10 + n, os.getpid()) for n in range(50)]
    assert set(map_tasks(lambda *_: threading.get_ident(), None, range(3), n_jobs=1)) == {threading.get_ident()}
    assert cluster_threads() == 0


def test_shared_data_reaches_each_worker_once(workers, tmp_path):
    log = tmp_path / "arrivals"

    def arrive(values):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return Data(values)

    class Data:
        def __init__(self, values):
            self.values = values

        def __reduce__(self):
            return arrive, (self.values,)

    shared = Shared(Data(np.arange(100_000)))
    with use_scheduler(workers.scheduler.address):
        assert cluster_threads() == 2
        found = [list(map_tasks(lambda data, n: (data.values[n], os.getpid()), shared, range(40))) for _ in range(3)]
    assert all([value for value, _ in results] == list(range(40)) for results in found)
    used = {str(process) for results in found for _, process in results}
    assert str(os.getpid()) not in used
    assert [log.read_text().split().count(process) for process in used] == [1] * len(used)


def test_the_workers_drop_the_data_with_its_owner_or_its_client(workers):
    def is_soon_dropped():
        for _ in range(600):
            held = workers.run(lambda dask_worker: [name for name in dask_worker.plugins if "widemargin" in name])
            if not any(held.values()):
                return True
            time.sleep(0.05)
        return False

    kept = Shared("kept")
    with use_scheduler(workers.scheduler.address):
        assert list(map_tasks(lambda text, _: text, "passing", [0])) == ["passing"]
        assert is_soon_dropped()
        assert list(map_tasks(lambda text, _: text, kept, [0])) == ["kept"]
    assert is_soon_dropped()


def test_a_task_s_error_comes_back_as_it_is(workers):
    with use_scheduler(workers.scheduler.address), pytest.raises(ValueError, match="invalid literal"):
        list(map_tasks(lambda _, text: int(text), None, ["1", "x"]))


@pytest.mark.parametrize("options", ["--tune", "--model linear --tune", "--model auto --time-budget inf"])
def test_tuning(both_ways, options):
    assert b"TableModel" in both_ways(f"fit sample:iris {options}", ".wm")


def test_batch_prediction(both_ways, run_command, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 4096)
    rows = np.random.default_rng(0).normal(size=(600, 2))
    Path("rows.csv").write_text("a,b,c\n" + "".join(f"{a},{b},{a * b > 0}\n" for a, b in rows))
    assert run_command("fit", "rows.csv").status == 0
    assert len(both_ways("predict rows.wm rows.csv --probabilities").splitlines()) == 601


def test_mining_and_batch_detection(both_ways):
    toy_scenes.save_all(Path("crops"), toy_scenes.crops(100))
    toy_scenes.save_all(Path("clutter"), toy_scenes.backgrounds(8))
    toy_scenes.save_all(Path("scenes"), [picture for picture, _ in toy_scenes.scenes(6)])
    both_ways("train-detector crops --backgrounds clutter --n-positives 200 --n-negatives 200 --n-stages 3", ".xml")
    assert "picture 005" in both_ways("detect scenes --detector 0.xml")


def test_a_worker_lost_midway_costs_no_result(workers, tmp_path):
    lost, here = tmp_path / "lost", os.getpid()

    def row_sum(rows, index):
        if index == 20 and not lost.exists() and os.getpid() != here:
            lost.touch()
            os._exit(1)
        return rows[index].sum()

    rows = np.random.default_rng(0).normal(size=(60, 1000))
    with use_scheduler(workers.scheduler.address):
        assert list(map_tasks(row_sum, rows, range(60))) == [row.sum() for row in rows]
    assert lost.exists()


def test_a_scheduler_that_does_not_answer_is_named(run_command, monkeypatch, tmp_path):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        result = run_command("fit", "sample:iris", "--out", tmp_path / "model.wm", "--scheduler", address)
    assert result.status == 1
    assert f"cannot reach a Dask scheduler at {address}" in result.err
