"""What `sweeprun evolve` gains, and what it costs. Each part continues if it is stopped, but then understates the cost.

python -m benchmarks.evolving bodies OUT [--bodies NAME...]    from five unlike bodies, at no more mass
python -m benchmarks.evolving rivals OUT [--bodies NAME...]    against no inheritance and against random bodies
python -m benchmarks.evolving crawler OUT                      BodyGen's crawler, under its rules and in its space
python -m benchmarks.evolving launcher OUT                     the launcher's CPU time for a trial, up to 10,000

The first three take --seeds, and --with '{"deadline": "10m", "jobs": 2}' or other keywords of `evolve`.
"""

import argparse
import contextlib
import itertools
import json
import random
import statistics
import time
import zipfile
from pathlib import Path
from unittest import mock

import psutil

import sweeprun
from benchmarks import families
from benchmarks.common import core_seconds, print_machine, report
from benchmarks.simulated import SimulatedMachine
from sweeprun.results.record import snapshot_of
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.trials import read_search
from sweeprun.study.search import evolved
from sweeprun.study.search.population import Population
from tests.support import ROBOTS, stock_xml

CRAWLER = Path(__file__).with_name("crawler")
BODIES = {
    "crawler4": ROBOTS / "crawler4.xml",
    "pup": ROBOTS / "pup.urdf",
    "strider2": ROBOTS / "strider2.xml",
    "unimal": families.body("unimal", 1),
    "swimmer": stock_xml("Swimmer-v5"),
}


def evolve(body, out, **keywords):
    """Returns what it found, and the core-seconds of all its processes."""
    before = core_seconds(psutil.Process())
    found = sweeprun.evolve(body, out=out, **keywords)
    return found, core_seconds(psutil.Process()) - before


def gain_of(label, found, spent, out, **settings):
    """The final's seeds chose the winner, so it and the start train again from scratch, on three that neither met."""
    first, last = (next(r for r in found.trials if r.name == name) for name in ("start", found.verdict.winner))
    settings |= {"out": out / "judged", "steps": first.settings["steps"], "seed": 1000, "seeds": 3}
    start, end = (
        statistics.fmean(run.fitness for run in sweeprun.launch(snapshot_of(each), **settings))
        for each in (first, last)
    )
    mass = last.metrics["mass"] / first.metrics["mass"]
    cost = f"at {mass:.0%} of the mass; {len(found.trials)} trials, {spent:.0f} core-s"
    report(label, f"{start:.2f} to {end:.2f} (x{end / start:.2f}; {found.verdict.score:.2f} in its final) {cost}")
    return end / start


def bodies(given):
    ratios = []
    for seed, name in itertools.product(given.seeds, given.bodies):
        found, spent = evolve(BODIES[name], given.out / f"{name}-{seed}", seed=seed, **given.keywords)
        ratios.append(gain_of(f"{name}, seed {seed}", found, spent, given.out))
    report("the median", f"x{statistics.median(ratios):.2f}")


def rivals(given):
    """Give each --times as many core-seconds before the final as the evolution took."""

    at_random = mock.patch.multiple(
        Population,
        _parent=lambda self, rng, _: rng.choice(self._scored),
        _seed_for=lambda self, parent, rng, _: rng.getrandbits(32),
    )
    for seed, name in itertools.product(given.seeds, given.bodies):
        keywords = {**given.keywords, "seed": seed}
        ours, spent = evolve(BODIES[name], given.out / f"{name}-{seed}", **keywords)
        gain_of(f"{name}, seed {seed}", ours, spent, given.out)
        alone = [record for record in ours.results if not record.settings["init_from"]]
        trials = round(given.times * (spent / statistics.fmean(record.wall_s for record in alone) - len(alone) + 1))
        keywords |= {"inherit": False, "trials": trials, "steps": alone[0].settings["steps"], "deadline": None}
        for label, patch in (("alone", contextlib.nullcontext()), ("random", at_random)):
            with patch:
                found, spent = evolve(BODIES[name], given.out / f"{name}-{seed}-{label}", **keywords)
            gain_of(f"  {label}", found, spent, given.out)


def crawler(given):
    """Its motors can throw it metres high, so it learns with less noise and in smaller steps than a robot does."""
    ppo = {"log_std_init": -1, "ent_coef": 0, "learning_rate": 4e-4, "n_steps": 256, "batch_size": 256}
    ppo |= {"gamma": 0.99, "gae_lambda": 0.95, "termination_cost": 0, "mirror": False}
    size = {"steps": "1M", "child_steps": "48k", "trials": 400, "final_seeds": 2}
    task = {"env": str(CRAWLER / "rules.py"), "ppo": ppo}
    own = {"mutate": CRAWLER / "space.py", **task, **size, **given.keywords}
    for seed in given.seeds:
        found, in_all = evolve(CRAWLER / "body.xml", out := given.out / f"crawler-{seed}", seed=seed, **own)
        records, spent, latest = {record.name: record for record in found.trials}, 0.0, []
        trials = sorted(read_search(OutputFolder(out)).counted, key=lambda trial: trial.finished_as)
        for count, trial in enumerate(trials, 1):
            spent += records[trial.name].wall_s or 0
            latest += trial.values or []
            if count % 100 == 0:  # the best of them is mostly the luckiest
                speeds = f"{statistics.median(latest):.2f} m/s in the median, and {max(latest):.2f} at best"
                report(f"  100 trials, to {spent:.0f} s of training", f"{speeds}, with their own policies")
                latest = []
        gain_of(f"seed {seed}, from scratch", found, in_all, given.out, **task)


class Machine(SimulatedMachine):
    """Its runs leave a policy that a child can be given."""

    def _training(self, folder: RunFolder):
        end, write = super()._training(folder)

        def write_a_policy(ended: float) -> None:
            write(ended)
            with zipfile.ZipFile(folder.model, "w") as model:
                model.writestr("policy.pth", str(folder.path))
                model.writestr("data", "{}")

        return end, write_a_policy


def launcher(given):
    """Mutating and training are left out, since other processes do those."""
    real, marks, trials = evolved.bred, [], given.keywords.get("trials", 10_000)
    first = real(sweeprun.Robot.from_path(BODIES["crawler4"]), evolved.Breeding())

    def bred(parent, order):
        marks.append(time.process_time())
        return first._replace(xml=first.xml.replace('gear="8"', f'gear="{8 + len(marks) / 1e6}"'), change="a gear")

    machine = Machine(8, lambda xml, seed, steps: (random.Random(f"{xml} {seed}").random(), 1e-4))
    with machine.in_use(), mock.patch.object(evolved, "bred", bred):
        found = sweeprun.evolve(BODIES["crawler4"], out=given.out / "launcher", trials=trials)
    assert all(trial.inherits for trial in found.descent[2:])
    tenth = len(marks) // 10
    for start in (tenth // 5, 4 * tenth, len(marks) - tenth - 1):
        each = (marks[start + tenth] - marks[start]) / tenth
        report(f"trials {start:,} to {start + tenth:,}", f"{1000 * each:.1f} ms of CPU each")
    report("the final and the conclusion", f"{time.process_time() - marks[-1]:.1f} s")


def main() -> None:
    parts = {part.__name__: part for part in (bodies, rivals, crawler, launcher)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("out", type=Path)
    parser.add_argument("--bodies", nargs="+", choices=BODIES, default=list(BODIES))
    parser.add_argument("--seeds", type=lambda count: range(0, 100 * int(count), 100), default="3")
    parser.add_argument("--times", type=float, default=4.0, help=rivals.__doc__)
    parser.add_argument("--with", dest="keywords", type=json.loads, default={})
    print_machine()
    given = parser.parse_args()
    parts[given.part](given)


if __name__ == "__main__":
    main()
