"""Watching an episode, or playing one without a window."""

import argparse
import time
from typing import Any

import mujoco

from sweeprun.export.player.saved import policy, task


def play(episode: Any) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--headless", action="store_true")
    if parser.parse_args().headless:
        while not episode.is_over:
            episode.step(policy(episode.observe()))
        print(f"seconds: {episode.data.time:.2f}")
        print(f"distance: {episode.distance:.3f}")
        return
    from mujoco import viewer

    with viewer.launch_passive(episode.model, episode.data) as window:
        window.cam.type, window.cam.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, int(task.trunk)
        while window.is_running():
            due = time.monotonic() + task.frame_skip * episode.model.opt.timestep
            with window.lock():
                episode.reset() if episode.is_over else episode.step(policy(episode.observe()))
            window.sync()
            time.sleep(max(0, due - time.monotonic()))
