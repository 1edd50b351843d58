"""Sweeps on one shared cluster of two workers, whose fork servers stay warm from test to test."""

import glob
import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
from distributed import Client

import sweeprun
from sweeprun.cluster import link
from sweeprun.cluster.transfer import PIECE_BYTES
from sweeprun.store.atomic import read_json
from tests.cluster.dask_cluster import DaskCluster
from tests.support import TINY, TINY_FLAGS, is_alive, repeatable, wait_until, worm, write_worms
from tests.train.test_inheritance import STRIDER, forget_names, reordered

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two workers need two cores")

LONG = {**TINY, "steps": 25_600, "checkpoint_every": 0.1, "retries": 0}
# Notes its pid and waits for `go`, unless an earlier try has left that note. Then it scores its number of tries.
WAITING_SCRIPT = """
import os, pathlib, sys, time
folder, go = map(pathlib.Path, sys.argv[1:])
(folder / f"{os.getpid()}.pid").touch()
tries = len(list(folder.glob("*.pid")))
print("try", tries)
while tries == 1 and not go.exists():
    time.sleep(0.02)
(folder / "progress.csv").write_text(f"eprewmean\\n{tries}\\n")
"""


@pytest.fixture(scope="module")
def _shared_cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker("under-a-nanny", nanny=True)
        yield cluster


@pytest.fixture
def cluster(_shared_cluster, request):
    while len(_shared_cluster.workers) < 2:
        _shared_cluster.add_worker(f"{request.node.name}-{len(_shared_cluster.workers)}")
    return _shared_cluster.wait_for_workers()


@pytest.fixture
def robots(tmp_path):
    return [tmp_path / name for name in write_worms(tmp_path, 2)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def script(folder, source, *arguments):
    (folder / "script.py").write_text(source)
    return shlex.join([sys.executable, str(folder / "script.py"), "{dir}", *map(str, arguments)])


@pytest.fixture
def waiting(tmp_path):
    return script(tmp_path, WAITING_SCRIPT, tmp_path / "go")


def script_pids(out, count=1):
    notes = wait_until(lambda: len(found := list(out.glob("runs/*/output/*.pid"))) >= count and found)
    return [int(note.stem) for note in notes]


def checkpointed_pids(out, count):
    def pids():
        lives = (read_json(path.with_name("live.json")) for path in out.glob("runs/*/checkpoint.previous.npz"))
        return len(found := [live["pid"] for live in lives if live]) >= count and found

    return wait_until(pids)


@pytest.mark.in_process
def test_the_command_line_fills_the_folder_as_a_local_sweep_does(cluster, robots, cli):
    (cli.folder / "broken.xml").write_text("<mujoco><worldbody/></mujoco>")
    launch = ("launch", *robots, "broken.xml", "--steps", 512, *TINY_FLAGS, "--cluster", cluster.address)
    records = cli.json(*launch, status=1)
    assert [record["status"] for record in records] == ["done", "done", "invalid"]
    for record in records[:2]:
        assert len(record["cpus"]) == record["torch_threads"] == 1
        kept = {path.name for path in (cli.folder / record["dir"]).iterdir()}
        assert kept == {
            *("checkpoint.npz", "job.json", "lock", "log.txt", "model.zip", "normalization.json"),
            *("progress.csv", "result.json", "robot", "vecnormalize.pkl"),
        }
    assert "Finished 512 steps" in cli("logs", "worm0").stdout
    assert all(record["cached"] for record in cli.json(*launch, status=1)[:2])
    # Path.glob raises if a folder vanishes while it looks.
    wait_until(lambda: not glob.glob("**/sweeprun-*", root_dir=cluster.folder, recursive=True))


def test_halving_continues_from_checkpoints_and_leaves_a_users_client_open(cluster, robots, out):
    with Client(cluster.address, set_as_default=False) as client:
        results = sweeprun.launch(robots, cluster=client, out=out, steps=1024, halving=2, min_steps=512, **TINY)
        assert client.submit(abs, -1).result() == 1
    assert sorted((r.status, r.steps, r.resumed_from) for r in results) == [("done", 1024, 512), ("stopped", 512, 0)]


def test_a_shared_asset_travels_once_to_a_node_whose_workers_do_not_collide(cluster, out, tmp_path, monkeypatch):
    sent, pieces_of = [], link.pieces_of
    monkeypatch.setattr(link, "pieces_of", lambda path, name: sent.append(path.name) or pieces_of(path, name))
    (tmp_path / "common.xml").write_text('<mujoco><option gravity="0 0 -9"/></mujoco>')
    bodies = [worm(gear).replace("<worldbody>", '<include file="common.xml"/><worldbody>') for gear in (8, 9)]
    command = script(tmp_path, WAITING_SCRIPT, tmp_path / "go")
    with sweeprun.Sweep(cluster=cluster.scheduler_file, out=out, command=command) as sweep:
        futures = [sweep.submit(sweeprun.Robot.from_xml(body, base_dir=tmp_path)) for body in bodies]
        pids = script_pids(out, 2)
        assert {cluster.worker_of(pid) for pid in pids} == set(cluster.workers)
        assert os.sched_getaffinity(pids[0]).isdisjoint(os.sched_getaffinity(pids[1]))
        (tmp_path / "go").touch()
    assert [future.result().status for future in futures] == ["done", "done"]
    assert sent.count("common.xml") == 1


def test_two_launches_share_the_workers_and_the_end_of_one_spares_the_other(cluster, robots, tmp_path, waiting):
    keywords = {"cluster": cluster.address, "command": waiting, "retries": 0}
    with sweeprun.Sweep(out=tmp_path / "staying", **keywords) as staying:
        kept = staying.submit(robots[0])
        (pid,) = script_pids(tmp_path / "staying")
        with sweeprun.Sweep(out=tmp_path / "leaving", **keywords) as leaving:
            # The same run as the other launch's, and one more. One of them has to wait behind that.
            futures = [leaving.submit(robot) for robot in robots]
            (other,) = script_pids(tmp_path / "leaving")
            assert cluster.worker_of(other) != cluster.worker_of(pid)
            for future in futures:
                future.cancel()
        assert is_alive(pid) and not is_alive(other)
        (tmp_path / "go").touch()
    assert (kept.result().eprewmean, kept.result().attempts) == (1, 1)


def test_a_large_output_comes_back_whole(cluster, robots, out, tmp_path):
    source = f"""
import pathlib, random, sys
folder = pathlib.Path(sys.argv[1])
(folder / "deep").mkdir()
(folder / "deep" / "weights").write_bytes(random.Random(0).randbytes({2 * PIECE_BYTES + 1}))
(folder / "progress.csv").write_text("eprewmean\\n3\\n")
"""
    (result,) = sweeprun.launch(robots[:1], cluster=cluster.address, out=out, command=script(tmp_path, source))
    assert result.eprewmean == 3
    assert (Path(result.dir) / "output" / "deep" / "weights").stat().st_size == 2 * PIECE_BYTES + 1


def test_a_failure_on_a_worker_is_the_runs_own_and_quotes_its_log(cluster, robots, out, tmp_path):
    command = script(tmp_path, "raise ValueError('no legs')")
    (result,) = sweeprun.launch(robots[:1], cluster=cluster.address, out=out, command=command, retries=0)
    assert (result.status, result.attempts) == ("failed", 1)
    assert "ValueError: no legs" in result.reason


def test_cancelling_a_future_ends_its_remote_process_and_jobs_limits_the_rest(cluster, robots, out, waiting):
    with sweeprun.Sweep(cluster=cluster.address, out=out, command=waiting, jobs=1) as sweep:
        first, second = map(sweep.submit, robots)
        (pid,) = script_pids(out)
        assert first.cancel()
        script_pids(out, 2)
        assert not is_alive(pid)
        second.cancel()


def test_a_killed_launcher_takes_its_remote_processes_with_it(cluster, robots, cli, waiting):
    launcher = cli.start("launch", *robots, "--command", waiting, "--cluster", cluster.address)
    pids = script_pids(cli.folder / "runs", 2)
    launcher.kill()
    launcher.communicate()
    wait_until(lambda: not any(map(is_alive, pids)))


def test_ctrl_c_brings_checkpoints_home_and_the_next_launch_resumes(cluster, robots, cli):
    launch = ("launch", robots[0], "--steps", "100M", *TINY_FLAGS, "--tensorboard", "--cluster", cluster.address)
    reached = 0
    for _ in range(2):
        launcher = cli.start(*launch, "--json")

        def progress(beyond=reached):
            lives = (read_json(path) for path in cli.folder.glob("runs/runs/*/live.json"))
            return next((live for live in lives if live and live["steps"] > beyond), None)

        live = wait_until(progress)
        assert [record.status for record in sweeprun.read_results(cli.folder / "runs")] == ["running"]
        launcher.send_signal(signal.SIGINT)
        (record,) = json.loads(launcher.communicate()[0])
        assert (launcher.returncode, record["status"], record["resumed_from"]) == (130, "interrupted", reached)
        assert not is_alive(live["pid"])
        assert len(list(cli.folder.glob("runs/runs/*/tensorboard/*"))) == 1
        reached = record["steps"]


def test_a_late_result_from_an_abandoned_attempt_is_dropped(cluster, robots, out, tmp_path, waiting, monkeypatch):
    with sweeprun.Sweep(cluster=cluster.address, out=out, command=waiting, retries=0) as sweep:
        future = sweep.submit(robots[0])
        (pid,) = script_pids(out)
        with cluster.frozen(cluster.worker_of(pid)):
            monkeypatch.setattr(link, "PATIENCE_S", 2)
            result = future.result()
            monkeypatch.undo()
            (tmp_path / "go").touch()
            wait_until(lambda: not is_alive(pid))
        # Both workers take part in this, so the one that was frozen has had its say.
        (tmp_path / "go").unlink()
        others = [sweep.submit(robots[1], seed=seed) for seed in (1, 2)]
        script_pids(out, 4)
        (tmp_path / "go").touch()
    assert [other.result().eprewmean for other in others] == [1, 1]
    assert (result.eprewmean, result.attempts) == (2, 2)
    assert (Path(result.dir) / "output" / "progress.csv").read_text() == "eprewmean\n2\n"
    assert (Path(result.dir) / "log.txt").read_text() == "try 1\ntry 2\n"


def test_a_killed_workers_run_continues_elsewhere_and_scores_as_a_local_one(cluster, robots, out, tmp_path):
    local = sweeprun.launch(robots, out=tmp_path / "local", **LONG)
    with sweeprun.Sweep(cluster=cluster.address, out=out, **LONG) as sweep:
        futures = [sweep.submit(path) for path in robots]
        for path in robots:
            path.unlink()
        cluster.remove_worker(cluster.worker_of(checkpointed_pids(out, 1)[0]))
    results = [future.result() for future in futures]
    assert [repeatable(result) for result in results] == [repeatable(result) for result in local]
    assert sorted((result.attempts, result.resumed_from > 0) for result in results) == [(1, False), (2, True)]


def test_a_worker_ended_as_slurm_does_it_costs_no_retry_and_a_newcomer_takes_over(tmp_path, robots, out, waiting):
    with DaskCluster(tmp_path / "cluster") as cluster:
        with sweeprun.Sweep(cluster=cluster.address, out=out, command=waiting, retries=0) as sweep:
            future = sweep.submit(robots[0])
            worker = cluster.add_worker("first")
            script_pids(out)
            for process in (*reversed(worker.children(recursive=True)), worker):
                if is_alive(process.pid):
                    os.kill(process.pid, signal.SIGTERM)
            cluster.add_worker("second")
        assert (future.result().eprewmean, future.result().attempts) == (2, 2)


def test_a_race_on_a_terrain_with_a_reward_of_one_s_own_ends_as_it_does_locally(cluster, robots, out, tmp_path):
    (pay := tmp_path / "pay.py").write_text("def reward(s):\n    return {'low': -s.height, 'task': s.pay}")
    keywords = {**TINY, "env": "walk", "n_envs": 1, "steps": 256, "reward": pay, "race": True, "seeds": 3}
    keywords["env_kwargs"] = {"terrain": "rough", "episode_seconds": 1}
    far = sweeprun.launch([*robots, worm(20)], out=out, cluster=cluster.address, **keywords)
    near = sweeprun.launch([*robots, worm(20)], out=tmp_path / "near", **keywords)
    assert [(repeatable(each), each.metrics) for each in far] == [(repeatable(each), each.metrics) for each in near]
    assert far.verdict.fresh_seeds and far[0].reward_parts["low"] < 0


def test_a_deadline_ends_with_a_verdict_at_equal_steps(cluster, robots, out):
    results = sweeprun.launch(robots, out=out, cluster=cluster.address, deadline="1h", steps=8192, seeds=2, **TINY)
    assert [(record.status, record.steps) for record in results] == [("done", 8192)] * 4 and results.verdict.text


def test_a_climb_takes_the_steps_that_it_does_locally(cluster, robots, tmp_path):
    how = {**TINY, "vary": {"torque:*": (0.5, 2.0)}, "sampler": "climb", "steps": 256, "trials": 2, "final_seeds": 2}
    there, here = (
        [record.tags for record in sweeprun.search(robots[0], out=tmp_path / name, **how, **where).trials]
        for name, where in (("there", {"cluster": cluster.address}), ("here", {}))
    )
    assert there == here


def test_a_worker_finds_the_joints_of_a_parent_that_saved_no_names(cluster, out, tmp_path):
    with sweeprun.Sweep(cluster=cluster.scheduler_file, out=out, steps=128, **TINY) as sweep:
        parent, other = sweep.submit(STRIDER).result(), reordered(STRIDER, tmp_path / "other.xml")
        forget_names(Path(parent.dir))
        child = sweep.submit(other, init_from=parent.name, ppo={"learning_rate": 0}).result()
    ours, theirs = (record.load_policy().model.policy.action_net.weight for record in (child, parent))
    assert ours.tolist() == theirs[[1, 2, 3, 0]].tolist()
