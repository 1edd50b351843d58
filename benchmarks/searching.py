"""Ways to search the runner template, at equal core-seconds. Each winner is judged from scratch, on fresh seeds.

python -m benchmarks.searching OUT [METHOD...]    (it continues if it is stopped; about 1.5 core-hours)
"""

import math
import random
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import sweeprun
from benchmarks.common import JOBS, report
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import read_search
from sweeprun.study.search.maker import Template

VARY = {"thigh": (0.1, 0.4), "shin": (0.1, 0.4), "back": (0.4, 1.4), "spring": (5.0, 80.0)}
START = {"thigh": 0.21, "shin": 0.21, "back": 0.8, "spring": 15.0}
TRAINING = {"env": "walk", "steps": "100k", "rank_by": "distance"}
BUDGET_S, REPEATS, CHILDREN = 240, 3, 8
make = Template(JOBS / "runner.xml", VARY)
History = list[tuple[float, float, dict]]  # each trial's core-seconds, score and parameters, in order


def by_search(out: Path, repeat: int, maker=make, budget=BUDGET_S, **keywords) -> History:
    """It is extended until the budget is spent. The finals in between are not counted, and not used."""
    trials, history = 60, []
    while sum(seconds for seconds, _, _ in history) < budget:
        given = {"vary": VARY, "start": START, "trials": trials, "seed": 10 * repeat, "final_seeds": 2}
        sweeprun.search(maker, out=out, **given, **TRAINING, **keywords)
        ended = sorted(read_search(OutputFolder(out)).counted, key=lambda trial: trial.finished_as)
        history = [(t.core_seconds, t.values[0] if t.values else -math.inf, t.parameters) for t in ended]
        trials += 30
    return history


def from_nearest(out: Path, repeat: int) -> History:
    parents = {}

    def make_with_parent(parameters: dict) -> sweeprun.Robot:
        def gap(record: sweeprun.Result) -> float:
            return sum(
                ((record.tags[name] - parameters[name]) / (high - low)) ** 2 for name, (low, high) in VARY.items()
            )

        # The same parameters must give the same run again, when the search is extended.
        if (key := repr(parameters)) not in parents:
            known = sweeprun.read_results(out) if (out / "launches").exists() else []
            own = [record.settings["init_from"] for record in known if record.tags == parameters]
            done = [record for record in known if record.status == "done"]
            parents[key] = own[0] if own else min(done, key=gap).dir if done else None
        return replace(make(parameters), settings={"init_from": parents[key]})

    return by_search(out, repeat, make_with_parent)


def by_evolution(out: Path, repeat: int) -> History:
    """Mutate the best by 20%, train the children, and keep the best."""
    rng, history, best = random.Random(repeat), [], START
    with sweeprun.Sweep(out=out, seed=10 * repeat, **TRAINING) as sweep:
        while sum(seconds for seconds, _, _ in history) < BUDGET_S:
            bodies = [START] * (not history) + [
                {
                    name: min(high, max(low, best[name] * rng.lognormvariate(0, 0.2)))
                    for name, (low, high) in VARY.items()
                }
                for _ in range(CHILDREN)
            ]
            results = sweep.launch(list(map(make, bodies)))
            history += [(r.wall_s or 0, r.distance or 0, body) for r, body in zip(results, bodies, strict=True)]
            best = max(history, key=lambda trial: trial[1])[2]
    return history


METHODS = {
    "tpe": by_search,
    "random": lambda out, repeat: by_search(out, repeat, budget=2 * BUDGET_S, sampler="random", stop_early=False),
    "evolution": by_evolution,
    "nearest": from_nearest,
}


def best_within(history: History, seconds: float) -> dict:
    affordable = [
        trial for place, trial in enumerate(history) if sum(each[0] for each in history[: place + 1]) <= seconds
    ]
    return max(affordable, key=lambda trial: trial[1])[2]


def main(out: str, *methods: str) -> None:
    for method in methods or METHODS:
        histories = [METHODS[method](Path(out, f"{method}{repeat}"), repeat) for repeat in range(REPEATS)]
        for seconds in (BUDGET_S / 2, BUDGET_S, 2 * BUDGET_S)[: 3 if method == "random" else 2]:
            winners = [make(best_within(history, seconds)) for history in histories]
            judged = sweeprun.launch(winners, out=Path(out, "judged"), seed=1000, seeds=3, **TRAINING)
            metres = [statistics.fmean(r.distance for r in judged[3 * i : 3 * i + 3]) for i in range(REPEATS)]
            each = " ".join(f"{value:.1f}" for value in metres)
            report(f"{method}, {seconds:.0f} core-s", f"{statistics.fmean(metres):.1f} m ({each})")


if __name__ == "__main__":
    main(*sys.argv[1:])
