"""Videos and pictures, with real OpenGL."""

import io
import os
import pickle
import re
import signal
import threading

import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image

from sweeprun import Result
from sweeprun.report import filming, rendering
from sweeprun.values import score_text
from tests.report.sweeps import HOSTILE, without_opengl
from tests.support import ROBOTS, Cli, worm


@pytest.fixture(scope="module")
def drawer():
    with rendering.drawing_child() as child:
        yield child


def last_frame(drawer, motion, size):
    with Image.open(io.BytesIO(drawer.call(filming.DRAW, [("", pickle.dumps(motion))], size, ".gif"))) as gif:
        gif.seek(gif.n_frames - 1)
        return gif.convert("RGB")


def test_replay_films_the_episode_that_was_evaluated(trained, tmp_path):
    done = trained("replay", "worm", "--size", "160x96")
    best = max((r for r in trained.json("results") if r["name"] == "worm"), key=lambda record: record["eprewmean"])
    assert (
        f"worm, seed {best['seed']}: return {score_text(best['eval_mean'])}, {score_text(best['distance'])} m"
        in done.stdout
    )
    # So little training moves it less than those digits can vouch for.
    (played,) = filming.film([Result(**best)], tmp_path / "worm.gif", 60, (64, 64))
    assert (played.score, played.distance) == pytest.approx((best["eval_mean"], best["distance"]), rel=1e-9)
    with imageio.get_reader(trained.folder / "worm.mp4") as video:
        frames = list(video.iter_data())
        assert video.get_meta_data()["fps"] == 25
    assert np.shape(frames) == (51, 96, 160, 3)
    assert np.any(frames[0] != frames[25])


def test_several_robots_share_a_gif_drawn_by_osmesa(trained, tmp_path):
    arguments = ("best", HOSTILE, "--seed", "1", "--duration", "0.4", "--size", "96x64", "-o", tmp_path / "a.gif")
    done = Cli(trained.folder)(
        "replay", *arguments, env={**trained.env, "MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "egl"}
    )
    assert done.stdout.count("seed 1") == 2
    assert "\x1b" not in done.stdout
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.size, gif.n_frames, gif.info["duration"]) == ((192, 64), 6, 80)


def test_the_camera_follows_a_body_that_leaves_its_floor_behind(drawer):
    import mujoco

    from sweeprun.report.motion import Motion

    xml = worm().replace('size="0 0 1"', 'size="1 1 1"').replace('type="capsule"', 'type="capsule" rgba="1 0 0 1"')
    poses = np.array([[x, 0, 0, 0] for x in (0.0, 100.0, 200.0)])
    model = mujoco.MjModel.from_xml_string(xml)
    motion = Motion(model, np.array([0, 0.5, 1]), poses, poses[:, 0], np.empty((3, 0)))
    last = np.asarray(last_frame(drawer, motion, (160, 96))).astype(int)
    rows, columns = np.nonzero(last[..., 0] - last[..., 1] > 80)
    assert (rows.mean(), columns.mean()) == pytest.approx((48, 80), abs=8)


def test_a_shadow_lies_on_the_floor_where_the_sun_puts_it(drawer, tmp_path):
    ball = '<body pos="0 0 .3"><freejoint/><geom size=".2" rgba="1 0 0 1"/></body>'
    path = tmp_path / "ball.xml"
    path.write_text(f'<mujoco><worldbody><geom type="plane" size="1 1 1"/>{ball}</worldbody></mujoco>')
    pixels = np.asarray(Image.open(io.BytesIO(rendering.draw_pictures(drawer, [path])[path]))).astype(int)
    rows, columns = np.nonzero((np.abs(pixels - (118, 122, 132)) < 15).all(axis=2))
    assert len(rows) > 2000
    assert rows.mean() > 180 and columns.mean() > 260  # below the ball, and the sun shines from the left


@pytest.mark.parametrize("terrain", ["slope", "rough", "stairs", "gaps"])
def test_a_terrain_is_drawn_under_a_light_sky_and_with_a_grid(drawer, terrain):
    import mujoco

    from sweeprun.report.motion import POSE, Motion
    from sweeprun.task.make import make_env

    env = make_env("walk", ROBOTS / "dog.xml", {"terrain": terrain}).unwrapped
    env.reset(seed=0)
    pose = np.empty(mujoco.mj_stateSize(env.model, POSE))
    mujoco.mj_getState(env.model, env.data, pose, POSE)
    motion = Motion(env.model, np.zeros(1), pose[None], np.zeros(1), np.empty((1, 0)))
    brightness = np.asarray(last_frame(drawer, motion, (320, 180)).convert("L")).astype(int)
    assert brightness[:10].min() > 150, "the sky"
    ground = brightness[90:160, :80]
    assert np.median(ground) < 225, "the ground is not lost in the fog"
    assert 0.002 < (ground > np.median(ground) + 18).mean() < 0.3, "the grid's lines"


def test_a_body_that_hangs_is_given_up(tmp_path, monkeypatch, drawer):
    monkeypatch.setattr(rendering, "PICTURE_LIMIT_S", 2)
    os.mkfifo(tmp_path / "hanging.xml")
    assert rendering.draw_pictures(drawer, [tmp_path / "hanging.xml"]) == {}


def test_a_body_that_is_written_outside_its_limits_is_drawn_within_them(tmp_path, drawer):
    paths = [tmp_path / "bent.xml", tmp_path / "straight.xml"]
    for path, limits in zip(paths, ("50 90", "-90 90"), strict=True):
        path.write_text(re.sub('(name="waist"[^>]*range=)"[^"]*"', rf'\1"{limits}"', worm()))
    assert len(set(rendering.draw_pictures(drawer, paths).values())) == 2


def test_a_body_that_crashes_or_does_not_load_costs_only_its_picture(tmp_path, drawer):
    fatal, torn, good = tmp_path / "fatal.xml", tmp_path / "torn.xml", ROBOTS / "crawler4.xml"
    os.mkfifo(fatal)
    torn.write_text("<mujoco>")

    pid = drawer.call("os:getpid")

    def kill_it_at_the_first_body():
        with fatal.open("w"):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_it_at_the_first_body, daemon=True).start()
    pictures = rendering.draw_pictures(drawer, [fatal, torn, good])
    assert list(pictures) == [good]
    pixels = np.asarray(Image.open(io.BytesIO(pictures[good]))).astype(int)
    assert (pixels[..., 0] - pixels[..., 2] > 60).mean() > 0.03  # it is orange


def test_without_a_backend_replay_names_the_package(trained, tmp_path):
    done = Cli(trained.folder)(
        "replay", "best", "-o", tmp_path / "a.gif", env=without_opengl(trained, tmp_path), status=1
    )
    assert "apt install libosmesa6" in done.stderr
    assert not (tmp_path / "a.gif").exists()
