"""How near the plain command comes to each body's best known distance, on the bodies of zoo.toml.

python -m benchmarks.zoo OUT CLONES [--part held-out] [--family NAME] [--seeds 3] [--with '{"env": "walk"}']

CLONES is a folder with a clone of each public repository. It continues if it is stopped. A sound run that goes
further than any before it, under whatever settings, raises its body's figure in zoo_best.json.
"""

import argparse
import json
import statistics
import tomllib
from collections.abc import Iterator
from pathlib import Path

import mujoco
from scipy.stats import spearmanr

import sweeprun
from benchmarks import families
from benchmarks.common import print_machine, report
from sweeprun.flags import BARRING
from tests.support import ROBOTS, stock_xml

ZOO = tomllib.loads(Path(__file__).with_name("zoo.toml").read_text())
BEST = Path(__file__).with_name("zoo_best.json")
STEPS, BALANCING_STEPS = 300_000, 700_000


def similar(path: Path, size: float) -> mujoco.MjSpec:
    """A body that moves as the file's does, with lengths `size` times as long and times its square root."""
    spec, time, torque = mujoco.MjSpec.from_file(str(path)), size**0.5, size**4
    spec.option.timestep *= time
    for body in spec.bodies:
        body.pos *= size
    for geom in spec.geoms:
        geom.pos, geom.size, geom.fromto = geom.pos * size, geom.size * size, geom.fromto * size
        geom.mass, geom.margin, geom.solref = geom.mass * size**3, geom.margin * size, geom.solref * (time, 1)
        geom.solimp[2] *= size
    for joint in spec.joints:
        joint.pos, joint.armature = joint.pos * size, joint.armature * size**5
        joint.stiffness, joint.damping = joint.stiffness * torque, joint.damping * torque * time
        joint.frictionloss, joint.solref_limit = joint.frictionloss * torque, joint.solref_limit * (time, 1)
    for actuator in spec.actuators:
        actuator.gainprm[0] *= torque
        actuator.biasprm[:3] *= (torque, torque, torque * time)
        actuator.forcerange *= torque
    for key in spec.keys:
        key.qpos = [value * (size if nth < 3 else 1) for nth, value in enumerate(key.qpos)]
    return spec


def name_of(source: str) -> str:
    path = Path(source)
    if "/" in source:
        return path.parent.name if path.stem == "robot" else path.stem
    return source.replace(":", "-").replace("*", "-x")


def robot_of(source: str, clones: Path, **settings: object) -> sweeprun.Robot:
    settings["name"], (kind, _, which), (own, _, size) = name_of(source), source.partition(":"), source.partition("*")
    if size:
        return sweeprun.Robot.from_spec(similar(ROBOTS / f"{own}.xml", float(size)), **settings)
    if which and kind != "gym":
        return sweeprun.Robot.from_xml(families.body(kind, int(which)), **settings)
    if not which and not (clones / source).exists():
        repository = source.partition("/")[0]
        raise SystemExit(f"Clone github.com/{ZOO['repositories'][repository]}/{repository} into {clones}.")
    return sweeprun.Robot.from_path(stock_xml(which) if which else clones / source, **settings)


def robots(clones: Path, part: str, only: list[str] | None) -> Iterator[sweeprun.Robot]:
    for family, sources in ZOO["families"].items():
        for nth, source in enumerate(sources):
            if part in ("all", "held-out" if nth % 3 == 2 else "tuning") and family in (only or [family]):
                yield robot_of(source, clones, steps=BALANCING_STEPS if family in ZOO["balancing"] else STEPS)


def sound_distance(run: sweeprun.Result) -> float:
    """Nothing that vibrates or tumbles counts. Under a task that ends at a fall, the metres before it do."""
    tumbles = run.metrics.get("upright", 1) < 0.9 and run.env == "sweeprun/Locomotion-v0"
    return 0.0 if tumbles or {*run.flags} & {*BARRING, "vibrates"} else max(0.0, run.distance or 0.0)


def summarise(runs: list[sweeprun.Result]) -> None:
    best = json.loads(BEST.read_text())
    for run in runs:
        best[run.name] = max(best.get(run.name, 0.0), round(sound_distance(run), 2))
    BEST.write_text(json.dumps(best, indent=1, sort_keys=True) + "\n")
    shares = [(sound_distance(run) / (best[run.name] or 1), run) for run in runs]
    for share, run in sorted(shares, key=lambda pair: pair[0]):
        said = " ".join([*run.flags, run.reason or ""])
        report(f"{run.name}, seed {run.seed}", f"{share:4.0%} of {best[run.name]:6.1f} m  {said}")
    report("Runs at 60% of the best known", f"{statistics.fmean(share >= 0.6 for share, _ in shares):.0%}")
    report("Under a tenth, with no flag", str(sum(share < 0.1 and not run.flags for share, run in shares)))
    scored = [(run.eprewmean, run.distance) for run in runs if None not in (run.eprewmean, run.distance)]
    report("Rank correlation of eprewmean and distance", f"{spearmanr(*zip(*scored, strict=True)).statistic:.2f}")
    report("Seconds of one core for a run", f"{statistics.fmean(run.wall_s or 0 for run in runs):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("clones", type=Path)
    parser.add_argument("--part", choices=("tuning", "held-out", "all"), default="tuning")
    parser.add_argument("--family", action="append", choices=ZOO["families"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--with", dest="settings", type=json.loads, default={}, help="keywords of launch, as JSON")
    given = parser.parse_args()
    print_machine()
    chosen = list(robots(given.clones, given.part, given.family))
    summarise(list(sweeprun.launch(chosen, out=given.out, seeds=given.seeds, **given.settings)))


if __name__ == "__main__":
    main()
