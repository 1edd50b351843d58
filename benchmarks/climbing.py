"""`search` on many parameters, by TPE and by climbing. A result is the winner's mean in the final, from scratch.

python -m benchmarks.climbing OUT crawler|pup SAMPLER:TRIALS:SEED...    (1 to 6 core-minutes each)
"""

import subprocess
import sys
from pathlib import Path

import psutil

from benchmarks.common import JOBS, SWEEPRUN, report
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import read_search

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


def pup(_: Path) -> list[str]:
    links = ["trunk", *(f"{end}_*_{link}" for end in _ENDS for link in ("thigh", "shin"))]
    joints = [f"{end}_*_{joint}" for end in _ENDS for joint in ("side", "hip", "knee")]
    flags = [f"--vary=length:{link}=0.6:1.6" for link in links] + [f"--vary=ratio:{j}=2.0:16" for j in joints]
    return [str(JOBS.parent / "robots/pup.urdf"), f"--motors={JOBS.parent / 'robots/motors.toml'}", *flags]


def core_seconds(command: psutil.Process) -> float:
    """Of all its processes, the ended ones too."""
    return sum(sum(each.cpu_times()[:4]) for each in (command, *command.children(recursive=True)))


def main(out: str, problem: str, *searches: str) -> None:
    Path(out).mkdir(parents=True, exist_ok=True)
    for search in searches:
        (sampler, trials, seed), folder = search.split(":"), Path(out, f"{problem}-{search.replace(':', '-')}")
        flags = f"--steps 100k --final-seeds 2 -j 1 --sampler {sampler} --trials {trials} --seed {seed} --out {folder}"
        command = [*SWEEPRUN, "search", *{"crawler": crawler, "pup": pup}[problem](Path(out)), *flags.split()]
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            # No run is under way when a trial's end is announced.
            spent = [core_seconds(process) for line in process.stdout if f"{trials}/{trials} trial" in line]
        found = read_search(OutputFolder(folder)).conclusion
        score, gain = found["verdict"]["score"], found["gain"]
        report(f"{problem}, {search}", f"{score:.1f} m from {score - gain:.1f}, in {spent[0]:.0f} core-s of trials")


if __name__ == "__main__":
    main(*sys.argv[1:])
