"""Halving against full training on 27 generated bodies.

python -m benchmarks.halving OUT    (20 to 40 minutes of CPU; it continues if it is stopped)
"""

import random
import statistics
import sys

from jobs.evolve import START, mutate
from scipy import stats

import sweeprun
from benchmarks.common import replayed, report
from sweeprun.results.seed_scores import SeedScores
from sweeprun.study.rules.rounds import Round, halving_rounds
from tests.support import LOCOMOTION

STEPS, FACTOR, BODIES, FRESH_SEEDS = 900_000, 3, 27, 3


def score_at(result: sweeprun.Result, steps: int) -> float | None:
    return next((score for at, score in result.curve if at >= steps), None)


def replay_halving(full: sweeprun.Results, min_steps: int) -> tuple[sweeprun.Result, float]:
    """The winner and the share of steps. Survivors equal full runs, so their curves tell both exactly."""
    reached = {}

    def score(body: int, now: Round) -> SeedScores:
        reached[body] = now.steps or STEPS
        return SeedScores.of_values([score_at(full[body], reached[body])])

    left = replayed(halving_rounds(FACTOR, min_steps, STEPS), len(full), score)
    return sweeprun.Results(full[body] for body in left).best, sum(reached.values()) / (len(full) * STEPS)


def main(out: str) -> None:
    rng, start = random.Random(0), START.read_text()
    bodies = {f"body{i}": sweeprun.Robot.from_spec(mutate(start, rng, 0.25), name=f"body{i}") for i in range(BODIES)}
    halved = sweeprun.launch(bodies.values(), out=out, env=LOCOMOTION, steps=STEPS, halving=FACTOR)
    with sweeprun.Sweep(out=out, env=LOCOMOTION, steps=STEPS) as sweep:
        full = sweep.launch(bodies.values())

        def on_fresh_seeds(winner: sweeprun.Result) -> list[float]:
            return [result.eprewmean for result in sweep.launch([bodies[winner.name]], seed=100, seeds=FRESH_SEEDS)]

        def describe(winner: sweeprun.Result) -> str:
            place = 1 + sum((result.eprewmean or 0) > winner.eprewmean for result in full)
            fresh = on_fresh_seeds(winner)
            share = statistics.fmean(fresh) / statistics.fmean(on_fresh_seeds(full.best))
            scores = ", ".join(f"{score:.1f}" for score in fresh)
            return f"{winner.name}, full rank {place}, {winner.eprewmean:.1f}; fresh seeds {scores} ({share:.0%})"

        report("full training", describe(full.best))
        share = sum(result.steps for result in halved) / sum(result.steps for result in full)
        report(f"--halving {FACTOR}, {share:.0%} of the steps", describe(halved.best))
        for min_steps in (11_200, 33_400, 100_000, 300_000):
            winner, share = replay_halving(full, min_steps)
            scored = [result for result in full if result.eprewmean is not None]
            rho = stats.spearmanr([score_at(r, min_steps) for r in scored], [r.eprewmean for r in scored]).statistic
            report(f"--min-steps {min_steps}: {share:.0%}, Spearman {rho:.2f}", describe(winner))


if __name__ == "__main__":
    main(sys.argv[1])
