"""`search` on many parameters. This checkout trains each winner again from scratch, on three seeds that it never met.

python -m benchmarks.climbing OUT crawler|strider|cheetah|unimal SAMPLER:TRIALS:SEED...    (2 to 15 core-minutes each)

The sampler `released` is the last release's search.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import mujoco
import psutil

import sweeprun
from benchmarks import families
from benchmarks.against_release import cpu_seconds, unpack_release
from benchmarks.common import core_seconds, report
from sweeprun.results.record import snapshot_of
from tests.support import REPO, ROBOTS, stock_xml

STEPS = "100k"

# A stronger motor weighs more, or the search would only ask for the strongest.
CRAWLER = """<mujoco><option timestep="0.01" integrator="implicitfast"/>
<default><joint armature="0.1" damping="1"/><geom type="capsule" conaffinity="0"/><motor ctrlrange="-1 1"/></default>
{% set rows = [(1, front_thigh, front_shin, front_splay, front_hip, front_knee),
               (-1, back_thigh, back_shin, back_splay, back_hip, back_knee)] %}
<worldbody><geom type="plane" size="0 0 1" conaffinity="1"/>
<body pos="0 0 {{ max(front_shin, back_shin) + 0.05 }}"><freejoint/>
<geom fromto="{{ -trunk / 2 }} 0 0 {{ trunk / 2 }} 0 0" size="0.08" density="600"/>
{% for end, thigh, shin, splay, hip, knee in rows %}{% for side in (1, -1) %}
<body pos="{{ end * trunk / 2 }} {{ 0.08 * side }} 0">
<joint name="hip{{ end }}{{ side }}" axis="0 0 {{ side }}" range="-35 35"/>
<geom type="sphere" size="0.04" mass="{{ 0.05 * (hip + knee) }}"/>
<geom fromto="0 0 0 0 {{ thigh * side }} 0" size="0.035"/><body pos="0 {{ thigh * side }} 0">
<joint name="knee{{ end }}{{ side }}" axis="{{ side }} 0 0" range="-20 40"/>
<geom fromto="0 0 0 0 {{ splay * shin * side }} {{ -shin }}" size="0.03"/></body></body>
{% endfor %}{% endfor %}</body></worldbody>
<actuator>{% for end, _, _, _, hip, knee in rows %}{% for side in (1, -1) %}
<motor joint="hip{{ end }}{{ side }}" gear="{{ hip }}"/><motor joint="knee{{ end }}{{ side }}" gear="{{ knee }}"/>
{% endfor %}{% endfor %}</actuator></mujoco>"""
_OF_A_LEG = {"thigh": (0.08, 0.18, 0.4), "shin": (0.1, 0.22, 0.4), "splay": (0.0, 0.3, 1.0)}
_OF_A_LEG |= {"hip": (4.0, 10, 30), "knee": (4.0, 10, 30)}  # the lowest, the start and the highest
_ENDS = "front", "back"


def crawler(out: Path) -> list[str]:
    (path := out / "crawler.xml").write_text(CRAWLER)
    ranges = {"trunk": (0.3, 0.5, 1.0)} | {f"{end}_{k}": each for end in _ENDS for k, each in _OF_A_LEG.items()}
    flags = [(f"--vary={k}={low}:{high}", f"--start={k}={start}") for k, (low, start, high) in ranges.items()]
    return [str(path), *(flag for both in flags for flag in both)]


def strider(_: Path) -> list[str]:
    flags = [f"--vary=length:{link}=0.6:1.6" for link in ("torso", "leg1", "leg2", "leg3")]
    flags += [f"--vary=torque:leg{leg}_{joint}=0.5:2.0" for leg in "123" for joint in ("hip", "knee")]
    flags += [f"--vary=stiffness:*_{joint}=0.2:2.0:log" for joint in ("hip", "knee")]
    return [str(ROBOTS / "strider3.xml"), *flags]


def cheetah(_: Path) -> list[str]:
    links = [end + link for end in "bf" for link in ("thigh", "shin", "foot")]
    ranges = {"length": "0.6:1.6", "stiffness": "0.2:2.0:log"}
    return [
        str(stock_xml("HalfCheetah-v5")),
        *(f"--vary={k}:{link}={ends}" for k, ends in ranges.items() for link in links),
    ]


def unimal(out: Path) -> list[str]:
    spec = mujoco.MjSpec.from_string(families.body("unimal", 1))
    links = [body for body in spec.bodies[2:] if body.joints]
    for number, link in enumerate(links):
        link.name = f"link{number}"
    (path := out / "unimal.xml").write_text(spec.to_xml())
    return [str(path), *(f"--vary={k}:{link.name}=0.5:2.0" for link in links for k in ("length", "mass"))]


def searched(tree: Path, arguments: list[str], trials: str) -> list[float]:
    """The core-seconds up to the end of each trial, and then of the final."""
    command, environment = [sys.executable, "-P", "-m", "sweeprun", *arguments], {**os.environ, "PYTHONPATH": str(tree)}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        # No run is under way when one of these is announced.
        return [core_seconds(process) for line in process.stdout if f"/{trials} trial" in line or "best.xml" in line]


def main(out: str, problem: str, *searches: str) -> None:
    (home := Path(out)).mkdir(parents=True, exist_ok=True)
    body = {each.__name__: each for each in (crawler, strider, cheetah, unimal)}[problem](home)

    def judged(path: str | Path) -> str:
        runs = sweeprun.launch(path, out=home / "judged", seed=1000, seeds=3, jobs=1, env="march", steps=STEPS)
        return ", ".join(f"{run.distance:.1f}" for run in runs)

    with tempfile.TemporaryDirectory() as scratch:
        released = unpack_release(Path(scratch))
        for search in searches:
            (sampler, trials, seed), folder = search.split(":"), home / f"{problem}-{search.replace(':', '-')}"
            tree, how = (released, []) if sampler == "released" else (REPO, [f"--sampler={sampler}"])
            brief = ROBOTS / "strider2.xml", "--env=march", "--steps=1", f"--out={folder.name}"
            cpu_seconds(tree, Path(scratch), "launch", *brief)  # compiling is no part of the speed
            flags = f"--env march --steps {STEPS} --final-seeds 2 -j 1 --trials {trials} --seed {seed} --out {folder}"
            *_, spent, in_all = searched(tree, ["search", *body, *flags.split(), *how], trials)
            cost = f"{spent:.0f} core-s of trials and {in_all:.0f} in all"
            report(f"{problem}, {search}", f"{judged(folder / 'best.xml')} m, in {cost}")
    start = next(run for run in sweeprun.read_results(folder) if run.name == "start")
    report(f"{problem}, unchanged", f"{judged(snapshot_of(start))} m")


if __name__ == "__main__":
    main(*sys.argv[1:])
