import tarfile

import pytest

import sweeprun
from sweeprun.results.stress import LADDERS
from tests.support import FORMAT_1, TINY, worm


@pytest.mark.in_process
def test_a_policy_is_scored_again_on_other_ground_and_nothing_is_changed(cli):
    out = cli.folder / "runs"
    (trained,) = sweeprun.launch(
        [sweeprun.Robot.from_xml(worm(), name="w")], out=out, steps=1024, **TINY | {"env": "walk"}
    )
    (same,) = sweeprun.evaluate("best", out=out)
    assert (same.eval_mean, same.metrics) == (trained.eval_mean, trained.metrics)
    (stairs,) = cli.json("eval", "w", "--env-kwarg", "terrain=stairs", "--episodes", 3)
    assert stairs["status"] == "done" and stairs["eval_mean"] != trained.eval_mean and "stairs" in stairs["task"]
    (misfit,) = sweeprun.evaluate(out=out, env_kwargs={"height_scan": True})
    assert misfit.status == "failed" and "does not fit" in misfit.reason and misfit.eval_mean is None
    (blind,) = sweeprun.evaluate(out=out, env_kwargs={"senses": "imu,joints", "history": 0})
    assert blind.status == "failed" and "reads height, velocity[0]" in blind.reason
    with pytest.raises(sweeprun.UsageError, match="Did you mean 'terrain'"):
        sweeprun.evaluate(out=out, env_kwargs={"terain": "rough"})
    assert sweeprun.read_results(out)[0].to_dict() == trained.to_dict()


@pytest.mark.parametrize(
    "ppo", [{"activation": "relu", "net_arch": [9, 5]}, {"activation": "elu"}], ids=["fused", "sb3"]
)
def test_a_ladder_in_one_process_gives_the_scores_of_separate_evaluations(tmp_path, monkeypatch, ppo):
    for kind, steps in LADDERS.items():
        monkeypatch.setitem(LADDERS, kind, steps[-1:])
    (trained,) = sweeprun.launch([worm()], out=tmp_path, steps=256, **TINY | {"env": "walk", "ppo": TINY["ppo"] | ppo})
    how = {"out": tmp_path, "episodes": TINY["eval_episodes"], "rank_by": "eval_mean", "jobs": 1}
    (tested,) = sweeprun.evaluate(stress=True, **how)
    (alone,) = sweeprun.evaluate(env_kwargs={"push": tested.stress["ladders"]["push"][0], "noise": 0}, **how)
    assert tested.stress["score"] == trained.eval_mean != tested.stress["scores"]["noise"][0]
    assert tested.stress["scores"]["push"] == [alone.eval_mean]


def test_it_fills_in_the_metrics_of_format_1(tmp_path):
    with tarfile.open(FORMAT_1) as archive:
        archive.extractall(tmp_path, filter="data")
    out = next(tmp_path.rglob("sweeprun.json")).parent
    before = sweeprun.read_results(out)
    evaluated = {record.run_id for record in sweeprun.evaluate(out=out) if record.status != "failed"}
    assert evaluated and not any(record.metrics for record in before)
    for old, new in zip(before, sweeprun.read_results(out), strict=True):
        assert (new.status, new.eprewmean, new.eval_mean, new.distance) == (
            old.status,
            old.eprewmean,
            old.eval_mean,
            old.distance,
        )
        assert ({"mass", "volume", "energy"} <= new.metrics.keys()) == (new.run_id in evaluated)
