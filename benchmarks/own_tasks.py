"""What a task file costs beside the same task built in, and how far robots get with only a real robot's senses.

python -m benchmarks.own_tasks speed
python -m benchmarks.own_tasks senses ROBOT... [--seeds 3] [--steps 500k] [--history N] [--out runs-senses]
"""

import argparse
import secrets
import statistics
import tempfile
import time
from pathlib import Path

import sweeprun
from benchmarks.common import print_machine, report
from benchmarks.zoo import sound_distance
from tests.support import ROBOTS

# `walk`, with its heading and its pay as the file's own hooks.
WALK = """
from typing import NamedTuple
from sweeprun.task.parts import COSTS, SENSES, VECTOR, Observed, catalogue, define_task, in_body_frame, part

@part(keeps=("heading_x", "heading_y"), pays="forward", has_mirror=True)
class Forward(NamedTuple):
    def begin(self, sim, now):
        now.heading_x = 1.0

    def observed(self, robot):
        return [Observed("heading", VECTOR)]

    def observe(self, sim, now, out):
        out[0], out[1], out[2] = in_body_frame(now, now.heading_x, now.heading_y, 0.0)

    def pay(self, sim, now):
        metres = (now.velocity_x * now.heading_x + now.velocity_y * now.heading_y) * sim.dt
        now.distance += metres
        return metres

TASK = define_task(*SENSES, Forward, *COSTS, catalogue.HEADING_COST, pay_unit="m")
"""
TURNS, STEPS = 30, 2048


def speed() -> None:
    """In CPU time, turn by turn. The two learn the very same policy, so their physics costs the same."""
    import numpy as np
    import torch

    from benchmarks.engines import fused_model
    from sweeprun.settings import Settings
    from sweeprun.task.make import make_env, prepare_process

    torch.set_num_threads(1)
    prepare_process()
    with tempfile.TemporaryDirectory() as scratch:
        for nth, case in enumerate(("first load", "after an edit")):
            (file := Path(scratch, f"{nth}.py")).write_text(f"{WALK}# {secrets.token_hex(8)}\n")
            env, started = Settings(env=str(file)).env, time.process_time()
            make_env(env, ROBOTS / "dog.xml", {})
            report(case, f"{time.process_time() - started:.1f} s")
    built_in = Settings(env="walk", preset="swift")
    own = Settings(env=env, env_kwargs=built_in.task.with_defaults({}))
    for robot in ("strider2", "dog"):
        models, seconds = [fused_model(each, ROBOTS / f"{robot}.xml") for each in (built_in, own)], [0.0, 0.0]
        for turn in range(TURNS + 1):
            for nth, model in enumerate(models):
                torch.manual_seed(turn), np.random.seed(turn)
                started = time.process_time()
                model.learn(STEPS, reset_num_timesteps=False)
                seconds[nth] += (time.process_time() - started) * bool(turn)
        assert np.array_equal(*(model.policy.parameters_to_vector() for model in models))
        report(robot, f"{seconds[0] / seconds[1]:.1%} of the built-in task's {TURNS * STEPS / seconds[0]:,.0f} steps/s")


def senses(robots: list[str], seeds: int, steps: str, history: int | None, out: str) -> None:
    few = {"senses": "imu,joints"} | ({} if history is None else {"history": history})
    shares = []
    for robot in robots:
        common = {"seeds": seeds, "steps": steps, "out": out, "jobs": 1}
        launched = (sweeprun.launch([robot], env_kwargs=kwargs, **common) for kwargs in ({}, few))
        every, sensed = ([sound_distance(record) for record in records] for records in launched)
        shares.append(sum(sensed) / sum(every))
        metres = (", ".join(f"{distance:.1f}" for distance in each) for each in (sensed, every))
        report(robot[-43:], "{:.0%}: {} m against {}".format(shares[-1], *metres))
    report("mean", f"{statistics.fmean(shares):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("speed", "senses"))
    parser.add_argument("robots", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", default="500k")
    parser.add_argument("--history", type=int)
    parser.add_argument("--out", default="runs-senses")
    given = vars(parser.parse_args())
    print_machine()
    speed() if given.pop("what") == "speed" else senses(**given)


if __name__ == "__main__":
    main()
