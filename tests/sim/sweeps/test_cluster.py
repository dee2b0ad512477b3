"""Sweeps on a real dask scheduler and two workers, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from watching_sweeps import contents, paused, until

from sim import InputError, Interrupted, sweep

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@contextmanager
def dask(folder, *arguments):
    command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
    settings = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
    with (folder / "dask.log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, env=settings, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def scheduler(folder):
    file = folder / "scheduler.json"
    with dask(folder, "scheduler", "--port", "0", "--scheduler-file", file) as process:
        until(lambda: file.exists() and file.read_text().endswith("}"))
        yield json.loads(file.read_text())["address"], process


@contextmanager
def cluster(folder):
    with scheduler(folder) as (address, _):
        worker = ["worker", address, "--nthreads", "1", "--no-nanny"]
        with (
            dask(folder, *worker) as first,
            dask(folder, *worker) as second,
            distributed.Client(address, set_as_default=False) as client,
        ):
            client.wait_for_workers(2, timeout=180)
            yield client, {first.pid: first, second.pid: second}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("dask")) as started:
        yield started


@pytest.mark.slow
def test_ctrl_c_reaches_the_runs_on_the_workers(shared, own, script, tmp_path):
    (script.parent / "pause").touch()
    (script.parent / "proceed").touch()

    def interrupt(_):
        if paused(script):
            raise KeyboardInterrupt

    endless = own.changed({"games": 10**9})
    with pytest.raises(Interrupted):
        sweep(endless, tmp_path / "s", seeds=5, client=shared[0], progress=interrupt)
    saved = [int(path.stem) for path in tmp_path.glob("s/runs/*/checkpoints/[0-9]*.npz")]
    assert max(saved) > 150
    assert len(list(tmp_path.glob("s/runs/*"))) <= 2
    until(lambda: not any(shared[0].processing().values()))


def test_workers_that_cannot_see_the_folder_say_so(shared, own, tmp_path):
    def hide(_):
        """To the workers, a folder without the sweep's `.running-` file is some other folder."""
        for running_file in (tmp_path / "s").glob(".running-*"):
            running_file.unlink()

    with pytest.raises(InputError, match="shared file system"):
        sweep(own, tmp_path / "s", seeds=3, client=shared[0], progress=hide)
    assert not list(tmp_path.glob("s/runs/*"))


@pytest.mark.slow
def test_dask_agrees_with_one_process_though_a_worker_is_killed(shared, own, script, tmp_path):
    client, workers = shared
    options = {"seeds": 3, "vary": {"channel.latency": [0, 0.5]}, "report": False}
    sweep(own, tmp_path / "here", jobs=1, **options)
    (script.parent / "pause").touch()
    killed = []

    def kill(_):
        if not killed and paused(script):
            killed.append(workers[paused(script)[1]])
            killed[0].kill()
            (script.parent / "proceed").touch()

    sweep(own, tmp_path / "there", scheduler=client.scheduler.address, progress=kill, **options)
    assert killed[0].wait() == -signal.SIGKILL
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


@pytest.mark.slow
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_scheduler_that_is_gone_or_frozen_ends_the_sweep(own, tmp_path, fate):
    with scheduler(tmp_path) as (address, process):
        options = {"scheduler": address, "patience": 5}
        with pytest.raises(InputError, match="gone away"):
            sweep(own, tmp_path / "s", progress=lambda _: process.send_signal(fate), **options)


@pytest.mark.slow
def test_a_scheduler_without_workers_ends_the_sweep(own, tmp_path, caplog):
    with scheduler(tmp_path) as (address, _), pytest.raises(InputError, match="no workers for 5 s"):
        sweep(own, tmp_path / "s", scheduler=address, patience=5)
    assert "Waiting up to 5 s" in caplog.text


def test_an_address_where_nothing_listens_is_refused(own, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match="No dask scheduler answers"):
            sweep(own, tmp_path / "s", scheduler=address, patience=0.5)
    assert not (tmp_path / "s").exists()


@pytest.mark.slow
def test_light_rows_from_a_cluster_equal_whole_runs(shared, own, tmp_path):
    plan = {"seeds": 4, "vary": {"channel.latency": [0, 0.5]}, "report": False}
    light = sweep(own, tmp_path / "light", keep="summary", client=shared[0], **plan).table()
    whole = sweep(own, tmp_path / "whole", jobs=1, **plan).table().drop("folder")
    assert light.select(whole.columns).rows() == whole.rows()
