"""Pushing, getting up, jumping and obstacles: who learns them, what they cost, and how they reorder a family.

python -m benchmarks.tasks learning OUT CLONES [--seeds 3] [--steps 500k] [--robot NAME] [--task NAME]
python -m benchmarks.tasks family OUT [--seeds 3] [--steps 500k] [--task NAME]
python -m benchmarks.tasks speed

CLONES is as for benchmarks.zoo. Only getup's preset was chosen on any of these quadrupeds.
It continues if it is stopped.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import mujoco

import sweeprun
from benchmarks.common import print_machine, report
from tests.support import ROBOTS

QUADRUPEDS = {
    "anymal": "example-robot-data/robots/anymal_c_simple_description/urdf/anymal.urdf",
    "spirit40": "bullet3/examples/pybullet/gym/pybullet_data/quadruped/spirit40.urdf",
    "a1": "example-robot-data/robots/a1_description/urdf/a1.urdf",
    "go2": "example-robot-data/robots/go2_description/urdf/go2.urdf",
    "laikago": "example-robot-data/robots/laikago_description/urdf/laikago.urdf",
}
# Each with its env, its kwargs, the metric that it is judged by, and the least of that which counts as learned.
TASKS = {
    "march": ("march", {}, "distance", 10.0),
    "obstacles": ("march", {"terrain": "obstacles"}, "distance", 10.0),
    "push": ("push", {}, "distance", 5.0),
    "getup": ("getup", {}, "risen", 0.8),
    "jump": ("jump", {}, "jump_height", 0.1),
}
ROLLOUTS = 16


def train(robots: list[sweeprun.Robot], given: argparse.Namespace, **by_task: dict[str, float]) -> None:
    for task in given.task or TASKS:
        env, kwargs, metric, least = TASKS[task]
        kwargs = kwargs | by_task.get(task, {})
        settings = {"env": env, "env_kwargs": kwargs, "seeds": given.seeds, "steps": given.steps, "jobs": given.jobs}
        runs, means = list(sweeprun.launch(robots, out=given.out / task, **settings)), {}
        for name in dict.fromkeys(run.name for run in runs):
            own = [run for run in runs if run.name == name]
            values, flags = [run.metrics.get(metric) or 0.0 for run in own], {flag for run in own for flag in run.flags}
            means[name] = statistics.fmean(values)
            report(f"{task}, {name}", f"{metric} {', '.join(f'{each:.3g}' for each in values)}  {' '.join(flags)}")
        report(f"{task}, from the best", ", ".join(sorted(means, key=means.__getitem__, reverse=True)))
        report(f"{task}, at {least:g} or more", f"{sum(mean >= least for mean in means.values())} of {len(means)}")


def family() -> Iterator[sweeprun.Robot]:
    """dog.xml with the same motors, and other legs or another trunk."""
    for name, legs, trunk in (("short", 0.7, 5), ("long", 1.3, 5), ("heavy", 1.0, 14)):
        spec = mujoco.MjSpec.from_file(str(ROBOTS / "dog.xml"))
        spec.body("trunk").geoms[0].mass = trunk
        for body in spec.bodies[2:]:
            body.pos[2] *= legs
            for geom in body.geoms:
                geom.pos[2] *= legs
                geom.fromto[5] *= legs
        yield sweeprun.Robot.from_spec(spec, name=name)


def speed() -> None:
    """The tasks take turns, a rollout and its update each, on the draft.

    Without contacts and gravity MuJoCo has about the same work under each, and less than ever: a lower bound.
    It still has to place the obstacles, so those are also timed with no scan.
    """
    from benchmarks.engines import fused_model
    from sweeprun.settings import Settings
    from sweeprun.task.model.draft import Physics, draft_of

    blind = {"terrain": "obstacles", "height_scan": False, "side_scan": False}
    tasks = {task: each[:2] for task, each in TASKS.items()} | {"unscanned": ("march", blind)}
    for is_afloat in (False, True):
        models, never_falls = {}, {"max_tilt": None, "fall_height": None} if is_afloat else {}
        for task, (env, kwargs) in tasks.items():
            models[task] = fused_model(Settings(env=env, env_kwargs=kwargs | never_falls), ROBOTS / "dog.xml")
            for raw in (monitor.unwrapped for monitor in models[task].monitors):
                draft = draft_of(Physics(raw.model, raw.frame_skip))
                draft.model.opt.disableflags |= is_afloat * int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
                draft.model.opt.gravity *= not is_afloat
                raw.use_physics(draft)
        seconds = {task: list[float]() for task in tasks}
        for _ in range(ROLLOUTS):
            for task, model in models.items():
                began = time.process_time()
                model.begin_episodes(), model.collect(), model.update(1e-4)
                seconds[task].append((time.process_time() - began) / model.n_envs / model.n_steps)
        rates = {task: 1 / statistics.median(spent) for task, spent in seconds.items()}
        shares = (f"{task} {rate:,.0f}/s ({rate / rates['march']:.0%})" for task, rate in rates.items())
        report("Without contacts" if is_afloat else "Steps a second of CPU time", ", ".join(shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("learning", "family", "speed"))
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("clones", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", default="500k")
    parser.add_argument("--jobs", "-j", type=int)
    parser.add_argument("--robot", action="append", choices=QUADRUPEDS)
    parser.add_argument("--task", action="append", choices=TASKS)
    given = parser.parse_args()
    print_machine()
    if given.what == "speed":
        speed()
    elif given.what == "family":
        train([*family()], given, push={"box_mass": 15.0})
    else:
        names = given.robot or QUADRUPEDS
        train([sweeprun.Robot.from_path(given.clones / QUADRUPEDS[name], name=name) for name in names], given)


if __name__ == "__main__":
    main()
