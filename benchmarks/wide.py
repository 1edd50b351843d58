"""Races, deadlines and searches on simulated machines of 64 and 192 cores, with the real scheduler.

python -m benchmarks.wide [race|deadline|search|trials]...

Runs replay the scores and times of benchmarks/recorded.json, 60 times as slowly, as a large robot's would be. Each
run's pace is 3% off its robot's, at random.
"""

import math
import random
import re
import statistics
import sys
import tempfile
import time

import sweeprun
from benchmarks.common import report
from benchmarks.recording import RACE_STEPS, RACED, SECOND, UNSEEN
from benchmarks.simulated import SimulatedMachine
from benchmarks.winner import pool_of

WIDTHS, SLOWDOWN = (64, 192), 60
POOLS = [pool_of(field, *each) for field in (UNSEEN, RACED, SECOND) for each in field]
TRUTH = [statistics.fmean(run["curve"][-1] for run in pool) for pool in POOLS]
PACES = [statistics.median(run["seconds"] for run in pool) / RACE_STEPS for pool in POOLS]
SETTINGS = {"env": "march", "lease": False}
HILL = dict.fromkeys("abcd", (0.0, 1.0))


def body(*numbers: float) -> str:
    return f'<mujoco model="{" ".join(map(str, numbers))}"><worldbody/></mujoco>'


def score_at(run: dict, steps: int) -> float:
    """Past its recorded end, it learns no more."""
    return float(run["curve"][min(len(run["curve"]), math.ceil(len(run["curve"]) * steps / RACE_STEPS)) - 1])


def recorded(xml: str, seed: int, steps: int) -> tuple[float, float]:
    number = int(re.search(r'model="(\d+)', xml)[1])
    run = (rng := random.Random(f"{number} {seed}")).choice(POOLS[number])
    return score_at(run, steps), SLOWDOWN * PACES[number] * rng.gauss(1, 0.03)


def height(point) -> float:
    """A made-up hill, whose top is 1."""
    return math.exp(-4 * sum((value - top) ** 2 for value, top in zip(point, (0.2, 0.7, 0.4, 0.9), strict=True)))


def on_the_hill(xml: str, seed: int, steps: int) -> tuple[float, float]:
    """With a recorded run's luck and time."""
    point = re.search(r'model="(.*?)"', xml)[1]
    score, step_s = recorded(body(number := random.Random(point).randrange(len(POOLS))), seed, steps)
    return height(map(float, point.split())) * score / TRUTH[number], step_s


def launched(cores: int, robots: int, **keywords) -> tuple[sweeprun.Results, SimulatedMachine]:
    with tempfile.TemporaryDirectory() as out, SimulatedMachine(cores, recorded).in_use() as machine:
        bodies = [sweeprun.Robot.from_xml(body(number), name=str(number)) for number in range(robots)]
        return sweeprun.launch(bodies, out=out, **SETTINGS, **keywords), machine


def race() -> None:
    for cores, robots in ((cores, robots) for robots in (27, 81) for cores in WIDTHS):
        raced, plain = (launched(cores, robots, steps=RACE_STEPS, seeds=5, race=each)[1] for each in (True, False))
        took, busy = raced.now - raced.began, raced.spent.total() / cores
        share = f"{took / (plain.now - plain.began):.2f} of the time of --seeds 5; {busy / took:.0%} of the cores busy"
        report(f"a race of {robots} on {cores} cores", share)


def deadline(seconds: int = 8 * 3600) -> None:
    for cores, robots in ((cores, robots) for robots in (27, 81) for cores in WIDTHS):
        results, machine = launched(cores, robots, deadline=seconds, race=True)
        steps, seeds = max(record.steps for record in results), max(record.seed for record in results) + 1
        rng, used = random.Random(0), sum(machine.spent[body(int(r.name)), r.seed] for r in results) / cores / seconds
        picks = []
        for _ in range(200):  # its choice of steps and seeds again, with other luck
            totals = [sum(score_at(run, steps) for run in rng.choices(pool, k=seeds)) for pool in POOLS[:robots]]
            picks.append(TRUTH[totals.index(max(totals))] / max(TRUTH[:robots]))
        timing = f"ends at {(machine.now - machine.began) / seconds:.0%}; {used:.0%} of core time is in the answer"
        choice = f"{steps:,} steps x {seeds} seeds" + ", raced" * any(record.race for record in results)
        report(f"{robots} robots on {cores} cores", f"{choice}; {timing}; its pick has {statistics.fmean(picks):.1%}")


def searched(cores: int, **keywords) -> tuple[sweeprun.Results, float, SimulatedMachine]:
    with tempfile.TemporaryDirectory() as out, SimulatedMachine(cores, on_the_hill).in_use() as machine:
        make = keywords.pop("make", lambda point: body(*point.values()))
        found = sweeprun.search(make, vary=HILL, out=out, **SETTINGS, **keywords)
        return found, height(found.parameters.values()), machine


def search(seconds: int = 8 * 3600, seeds: range = range(3)) -> None:
    for cores, seed in ((cores, seed) for seed in seeds for cores in WIDTHS):
        found, worth, machine = searched(cores, deadline=seconds, seed=100 * seed)
        used = sum(machine.spent[body(*map(r.tags.get, HILL)), r.seed] for r in found.results) / cores / seconds
        timing = f"ends at {(machine.now - machine.began) / seconds:.0%}; {used:.0%} of core time is in the answer"
        report(f"a search on {cores} cores", f"{len(found.trials)} trials; {timing}; its pick has {worth:.1%}")


def trials(count: int = 10_000) -> None:
    clock = []

    def make(point: dict) -> str:
        clock.append(time.process_time())
        return body(*point.values())

    searched(64, trials=count, steps=RACE_STEPS, make=make)
    for at in (at for at in (400, 1000, 3000, 10_000) if at <= count):
        report(f"the launcher, up to trial {at:,}", f"{(clock[at - 1] - clock[at - 301]) / 300 * 1000:.0f} ms for each")


if __name__ == "__main__":
    for section in sys.argv[1:] or ("race", "deadline"):
        {"race": race, "deadline": deadline, "search": search, "trials": trials}[section]()
