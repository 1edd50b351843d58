"""Trains the runs that benchmarks.winner replays, and keeps their scores in benchmarks/recorded.json.

python -m benchmarks.recording OUT SECTION...    (it continues if it is stopped; all of it takes a few core-hours)
"""

import json
import sys
from pathlib import Path

import sweeprun
from benchmarks.families import body

RECORDED = Path(__file__).with_name("recorded.json")
# The learner was tuned on no odd body, and on no seed below 100.
JUDGED = [
    (family, number)
    for family, count in (("runner", 6), ("crawler", 4), ("ant", 4))
    for number in range(1, 2 * count, 2)
]
RACED = [("runner", number) for number in range(1, 54, 2)]
SECOND = [("runner", number) for number in range(54, 108, 2)]
# The race's rules were settled on RACED and SECOND. Neither they nor the learner have met these, or their siblings.
UNSEEN = [("runner", number) for number in range(1009, 1063, 2)]
# Raced by distance with no flag, so the rungs are runs of their own. Nothing was tuned on these either.
NEW, SWIFT_STEPS, RUNGS = [("runner", number) for number in range(2009, 2063, 2)], 163_840, (0.3, 0.8, 1.0)
# The best ten on the released settings' first seed. The next is 24 m behind the leader, so only these get more seeds.
CONTENDERS = [("runner", number) for number in (11, 15, 17, 29, 33, 35, 39, 47, 51, 53)]
RACE_STEPS, POOL_SEEDS = 300_000, 6
WALK, RELEASED = {"env": "walk"}, {"env": "sweeprun/Locomotion-v0"}
ONE_START = {**WALK, "ppo": {"starts": 1, "log_std_init": -0.7, "gamma": 0.99}}
# Each is a list of: bodies, a label, settings, steps and seeds.
SECTIONS = {
    "pool": [(RACED, "tuned", WALK, RACE_STEPS, range(POOL_SEEDS))],
    "second": [(SECOND, "tuned", WALK, RACE_STEPS, range(20, 23))],
    "unseen": [(UNSEEN, "tuned", WALK, RACE_STEPS, range(30, 34))],
    "short": [(JUDGED, "tuned", WALK, steps, [0]) for steps in (62_500, 125_000, RACE_STEPS)],
    "half": [(JUDGED, "tuned", WALK, 500_000, [1, 2])],
    "released": [(JUDGED, "released", RELEASED, steps, [0]) for steps in (RACE_STEPS, 500_000, 1_000_000)],
    "long": [(JUDGED, "tuned", WALK, 1_000_000, [10])],
    "other": [(JUDGED, "one start", ONE_START, 1_000_000, [11])],
    "stock": [(RACED, "released", RELEASED, 1_000_000, [0]), (CONTENDERS, "released", RELEASED, 1_000_000, [1, 2])],
}
_CURVE_POINTS = 20


def robot(family: str, number: int, **settings) -> sweeprun.Robot:
    return sweeprun.Robot.from_xml(body(family, number), name=f"{family}{number}", **settings)


def read() -> list[dict]:
    return json.loads(RECORDED.read_text()) if RECORDED.exists() else []


def summary(label: str, steps: int, result: sweeprun.Result) -> dict:
    curve = dict(result.curve)
    at = [
        min((s for s in curve if s >= steps * part / _CURVE_POINTS), default=0) for part in range(1, _CURVE_POINTS + 1)
    ]
    return {
        "body": result.name,
        "learner": label,
        "steps": steps,
        "seed": result.seed,
        "flags": result.flags,
        "distance": round(result.distance or 0, 2),
        "seconds": round(result.wall_s or 0, 1),
        "curve": [round(curve.get(step) or 0, 2) for step in at],
    }


def keep(new: list[dict]) -> None:
    runs = {(run["body"], run["learner"], run["steps"], run["seed"]): run for run in [*read(), *new]}
    lines = (json.dumps(run, separators=(",", ":")) for _, run in sorted(runs.items()))
    RECORDED.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def record_swift(sweep: sweeprun.Sweep) -> None:
    """Each curve has the distance at each of the race's rungs."""
    robots = [robot(*each, seed=seed) for each in NEW for seed in range(40, 44)]
    rungs = [sweep.launch(robots, steps=round(share * SWIFT_STEPS), eval_episodes=4) for share in RUNGS]
    for runs in zip(*rungs, strict=True):
        keep([{**summary("swift", SWIFT_STEPS, runs[-1]), "curve": [round(run.distance or 0, 2) for run in runs]}])


def main(out: str, *sections: str) -> None:
    with sweeprun.Sweep(out=out) as sweep:
        if "swift" in (sections := sections or (*SECTIONS, "swift")):
            record_swift(sweep)
        for bodies, label, settings, steps, seeds in (part for name in sections for part in SECTIONS.get(name, ())):
            # The slowest go first, so that no core waits for one at the end.
            robots = [robot(*each, **settings, steps=steps, seed=seed) for each in bodies[::-1] for seed in seeds]
            keep([summary(label, steps, result) for result in sweep.launch(robots)])


if __name__ == "__main__":
    main(*sys.argv[1:])
