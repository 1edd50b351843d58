"""How far robots get under march, walk and track, with the same flags for all, on seeds that nothing was tuned on.

python -m benchmarks.walking OUT SECTION [ROBOT...]    (it continues if it is stopped)

A section trains the sample robots that suit it, or those that are given.
"""

import statistics
import sys
from collections import defaultdict

from scipy.stats import spearmanr

import sweeprun
from benchmarks.common import report
from tests.support import LOCOMOTION, ROBOTS, stock_xml

SEEDS = 5
METRICS = (
    "distance",
    "upright",
    "speed_error",
    "targets_reached",
    "cost_of_transport",
    "heading_error",
    "tilt",
    "stride_hz",
)
DOG, BIPED = ROBOTS / "dog.xml", ROBOTS / "biped.xml"
SECTIONS = {
    "quadrupeds": ([DOG], {"env": "walk", "steps": "200k"}),
    "march": (sorted(ROBOTS.glob("*.xml")), {"env": "march", "steps": "300k", "seeds": 1}),
    "speed": ([DOG], {"env": "march", "steps": "300k", "seeds": 1, "env_kwargs": {"speed": 1}}),
    "bipeds": ([BIPED, stock_xml("Humanoid-v5")], {"env": "march", "steps": "700k", "seeds": 3}),
    "order": (sorted(ROBOTS.glob("*.xml")), {"env": "march", "steps": "300k", "seeds": 2}),
    "early": ([DOG], {"env": "walk", "steps": "50k"}),
    "samples": (sorted(ROBOTS.glob("*.xml")), {"env": "walk", "steps": "300k"}),
    "samples-locomotion": (sorted(ROBOTS.glob("*.xml")), {"env": LOCOMOTION, "steps": "300k"}),
    "biped": ([BIPED], {"env": "walk", "steps": "1M"}),
    # One seed, since a run is long.
    "humanoid": ([stock_xml("Humanoid-v5")], {"env": "walk", "steps": "1M", "seeds": 1}),
    "track": ([DOG], {"env": "track", "steps": "1M"}),
    "reach": ([DOG], {"env": "reach", "steps": "300k"}),
    "rough": ([DOG], {"env": "walk", "steps": "500k", "env_kwargs": {"terrain": "rough", "difficulty": 0.5}}),
}


def summary(runs: list[sweeprun.Result]) -> str:
    parts = []
    for name in METRICS:
        if values := [run.metrics[name] for run in runs if name in run.metrics]:
            digits = 1 if name == "distance" else 2
            each = " ".join(f"{value:.{digits}f}" for value in values)
            parts.append(f"{name} {statistics.median(values):.{digits}f} ({each})")
    return "; ".join([*parts, f"{statistics.median(run.wall_s or 0 for run in runs):.0f} s a run"])


def main(out: str, section: str, *robots: str) -> None:
    usual, settings = SECTIONS[section]
    by_robot = defaultdict(list)
    for result in sweeprun.launch(robots or usual, out=out, **{"seeds": SEEDS, **settings}):
        by_robot[result.name].append(result)
    for name, runs in by_robot.items():
        report(f"{section}: {name}", summary(runs))
    if section == "order":
        by_seed = zip(*([run.distance for run in runs] for runs in by_robot.values()), strict=True)
        report("The two seeds' rank correlation", f"{spearmanr(*by_seed).statistic:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
