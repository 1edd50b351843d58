"""What real motors cost: the dog's steps a second with them, beside its own servos, turn by turn."""

import tempfile
import time

import torch

from benchmarks.common import report
from benchmarks.engines import fused_model
from sweeprun.design.converting import convert
from sweeprun.settings import Settings
from sweeprun.task.make import prepare_process
from sweeprun.train import fused_job
from tests.support import ROBOTS

TURNS, STEPS = 20, 1024


def main() -> None:
    torch.set_num_threads(1)
    prepare_process()
    fused_job.warm(print, "march")
    with tempfile.TemporaryDirectory() as scratch:
        fitted, _ = convert(str(ROBOTS / "dog.xml"), scratch, {}, str(ROBOTS / "motors.toml"))
        models = [fused_model(Settings(env="march"), xml) for xml in (ROBOTS / "dog.xml", fitted)]
        seconds = [0.0, 0.0]
        for _ in range(TURNS):
            for place, model in enumerate(models):
                started = time.process_time()
                model.learn(STEPS, reset_num_timesteps=False)
                seconds[place] += time.process_time() - started
    report("with motors", f"{seconds[0] / seconds[1]:.0%} of the speed")


if __name__ == "__main__":
    main()
