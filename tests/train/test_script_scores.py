import pytest

from sweeprun.train.script_scores import NoScore, read_scores


@pytest.fixture
def read(tmp_path):
    def scores(files):
        for name, text in files.items():
            (tmp_path / "output" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "output" / name).write_text(text)
        return read_scores([tmp_path / "output" / name for name in files])

    return scores


def monitor(start, episodes):
    return f'#{{"t_start": {start}}}\nr,l,t\n' + "".join(f"{score},10,{at}\n" for score, at in episodes)


def test_sb3s_progress_passing_over_evaluation_rows_and_a_row_cut_short(read):
    text = "time/total_timesteps,rollout/ep_rew_mean,eval/mean_reward\n64,,\n128,1.5,\n192,2.5,\n200,,99\n256,3"
    scores = read({"PPO_1/progress.csv": text})
    assert (scores["eprewmean"], scores["curve"]) == (2.5, [[128, 1.5], [192, 2.5]])


def test_baselines_progress_starts_with_nan(read):
    scores = read({"progress.csv": "eprewmean,eplenmean,misc/total_timesteps\nnan,nan,2048\n-7,30,4096\n"})
    assert (scores["eprewmean"], scores["eplenmean"], scores["curve"]) == (-7, 30, [[2048, None], [4096, -7]])


def test_monitor_files_are_pooled_in_time_order_without_the_evaluations(read):
    files = {
        "medieval0/monitor.csv": monitor(1000, [(3, at) for at in range(60)]),
        "medieval1/monitor.csv": monitor(0, [(1, at) for at in range(60)]),
        "eval/monitor.csv": monitor(2000, [(99, 1)]),
    }
    scores = read(files)
    assert (scores["eprewmean"], scores["recent_return"], scores["episodes"], scores["steps"]) == (2.2, 3, 120, 1200)


def test_score_json_comes_first(read):
    scores = read(
        {"progress.csv": "eprewmean\n1\n", "score.json": '{"eprewmean": 0, "curve": [[5, null]], "steps": 5}'}
    )
    assert (scores["eprewmean"], scores["curve"], scores["steps"]) == (0, [[5, None]], 5)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, "wrote no score.json"),
        ({"score.json": '{"eprewmean": NaN}'}, "finite number"),
        ({"score.json": '{"eprewmean": 1'}, "not JSON"),
        ({"progress.csv": "eprewmean\n4\nnan\n"}, "last score"),
        ({"progress.csv": "loss\n4\n"}, "no value under"),
        ({"a/progress.csv": "eprewmean\n4\n", "b/progress.csv": "eprewmean\n5\n"}, "2 files named progress.csv"),
        ({"a/monitor.csv": monitor(0, [(1, 1)]), "b/monitor.csv": monitor(0, [(9, 1)])}, "several folders"),
        ({"monitor.csv": monitor(0, [])}, "no finished episode"),
    ],
)
def test_no_number_is_made_up(read, files, reason):
    with pytest.raises(NoScore, match=reason):
        read(files)
