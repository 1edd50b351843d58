"""How well the learner and the race find the best body, from the runs that benchmarks.recording has kept.

python -m benchmarks.winner [race|learner|headline]...    (under a minute)

`race` reads the sections `pool`, `second`, `unseen` and `swift`, `headline` reads `pool` and `stock`,
and `learner` the rest.
"""

import math
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks import families, plain_sb3
from benchmarks.common import replayed, report
from benchmarks.recording import JUDGED, NEW, RACE_STEPS, RACED, RUNGS, SECOND, SWIFT_STEPS, UNSEEN, read
from sweeprun.results.seed_scores import SeedScores, as_finalists, as_rivals, tied_with_first
from sweeprun.settings.presets import PRESETS
from sweeprun.study.rules.rounds import STANDARD_RACE, RaceRules, Round

REPLAYS, SEEDS, STOCK_SEEDS = 1000, 5, 3
Field = list[tuple[str, int]]
RUNS = defaultdict(list)
for each in read():
    RUNS[each["body"], each["learner"], each["steps"]].append(each)
NAMES = {"judged": [f"{family}{number}" for family, number in JUDGED], "raced": [f"{f}{n}" for f, n in RACED]}


def distances(body: str, learner: str, steps: int) -> list[float]:
    return [run["distance"] for run in RUNS[body, learner, steps]]


def reference(body: str) -> float:
    """The best of the long runs. The runs that are judged against it have no part in it."""
    return max(metres for learner in ("tuned", "one start", "released") for metres in distances(body, learner, 10**6))


def steps_to_match(body: str) -> float:
    """Between whole runs of several lengths, on a logarithmic scale. Beyond them, it is taken for 62,500 or 2M."""
    goal, before = distances(body, "released", 10**6)[0], None
    for steps in (62_500, 125_000, RACE_STEPS, 500_000, 10**6):
        metres = statistics.fmean(distances(body, "tuned", steps))
        if metres >= goal:
            return before[0] * (steps / before[0]) ** ((goal - before[1]) / (metres - before[1])) if before else steps
        before = steps, metres
    return 2e6


def learner() -> None:
    bodies, kinds = NAMES["judged"], dict.fromkeys(family for family, _ in JUDGED)
    best = {body: reference(body) for body in bodies}
    report("references, in metres", " ".join(f"{body} {metres:.0f}" for body, metres in best.items()))
    for family in ("", *kinds):
        own = [body for body in bodies if body.startswith(family)]
        print(f"{family or 'all'}: {len(own)} bodies")
        matched = statistics.geometric_mean(map(steps_to_match, own))
        report("  steps to match the released 1M", f"{matched:,.0f}, which is 1/{1e6 / matched:.1f}")
        for name in ("tuned", "released"):
            reached = [metres >= 0.8 * best[body] for body in own for metres in distances(body, name, 500_000)]
            order = spearmanr([distances(body, name, RACE_STEPS)[0] for body in own], [best[body] for body in own])
            share = f"{sum(reached)} of {len(reached)} ({statistics.fmean(reached):.0%}) reach 80% at 500k"
            report(f"  {name}", f"{share}; rank correlation at 300k {order.statistic:.2f}")


def pool_of(field: Field, family: str, number: int) -> list[dict]:
    """A body's own few seeds would repeat within a race. So each run of its siblings counts too, as its mean curve plus
    that run's departure from the sibling's mean, widened by what fitting that mean took out."""
    kind = ("swift", SWIFT_STEPS) if field is NEW else ("tuned", RACE_STEPS)
    siblings = [RUNS[f"{family}{n}", *kind] for _, n in field if (n - number) % families.LITTERS == 0]
    own = np.mean([run["curve"] for run in RUNS[f"{family}{number}", *kind]], axis=0)
    pool = []
    for runs in siblings:
        curves, widening = np.array([run["curve"] for run in runs]), math.sqrt(len(runs) / (len(runs) - 1))
        pool += [{**run, "curve": own + widening * (run["curve"] - curves.mean(axis=0))} for run in runs]
    return pool


class Replay(NamedTuple):
    winner: int
    scores: SeedScores  # the winner's, in the final
    is_sure: bool
    share: float  # of the steps that all seeds in full would take
    seconds: float


def replay(pools: list[list[dict]], rng: random.Random, rules: RaceRules = STANDARD_RACE) -> Replay:
    """One race on seeds drawn from each body's pool."""
    drawn = [rng.choices(pool, k=SEEDS) for pool in pools]
    is_swift, trained, reached = pools[0][0]["learner"] == "swift", defaultdict(float), {}

    def score(body: int, now: Round) -> SeedScores:
        point = RUNGS.index(now.share) if is_swift else round(now.share * len(pools[0][0]["curve"])) - 1
        for run in ((body, seed) for seed in now.seeds if reached.get((body, seed), 0) < now.share):
            # Under swift, a longer run goes on from before the shorter one's ending.
            trained[run] += now.share - reached.get(run, 0) * (1 - PRESETS["swift"].ppo["ending"] * is_swift)
            reached[run] = now.share
        return SeedScores([drawn[body][seed]["curve"][point].item() for seed in now.seeds])

    scores = replayed(rules.rounds(len(pools), SEEDS), len(pools), score)
    order = sorted(scores, key=lambda body: scores[body].standing())
    final = as_rivals(as_finalists([scores[body] for body in order]), len(order))
    seconds = sum(share * drawn[body][seed]["seconds"] for (body, seed), share in trained.items())
    return Replay(order[0], final[0], not tied_with_first(final), sum(trained.values()) / (SEEDS * len(pools)), seconds)


def replays(field: Field) -> tuple[list[float], list[Replay]]:
    pools, rng = [pool_of(field, *each) for each in field], random.Random(0)
    truth = [statistics.fmean(run["curve"][-1] for run in pool) for pool in pools]
    return truth, [replay(pools, rng) for _ in range(REPLAYS)]


def race() -> None:
    for label, field in (("first field", RACED), ("second field", SECOND), ("unseen field", UNSEEN), ("march", NEW)):
        print(label)
        race_on(field)
    pools = [[run["curve"] for run in RUNS[f"{family}{n}", "swift", SWIFT_STEPS]] for family, n in NEW]
    curves, seeds = np.array(pools), range(len(pools[0]))
    for rung, share in enumerate(RUNGS):
        pairs = ((curves[:, seed, rung], np.delete(curves[:, :, -1], seed, axis=1).mean(axis=1)) for seed in seeds)
        order = statistics.fmean(spearmanr(*pair).statistic for pair in pairs)
        report(f"one seed at {share:.0%} of the steps", f"ranks as the others do in full by {order:.2f}")


def race_on(field: Field) -> None:
    truth, races = replays(field)
    rng, pools = random.Random(1), [pool_of(field, *each) for each in field]
    top = sorted(zip(truth, field, strict=True), reverse=True)[:6]
    report("the best, by mean score", " ".join(f"{family}{n} {score:.1f}" for score, (family, n) in top))
    good = statistics.fmean(truth[winner] >= 0.95 * max(truth) for winner, *_ in races)
    share = statistics.fmean(each.share for each in races)
    report("picks within 5% of the best", f"{good:.0%} of {REPLAYS} replays, on 1/{1 / share:.1f} of the steps")
    worth = statistics.fmean(truth[each.winner] for each in races) / max(truth)
    report("the pick's mean worth", f"{worth:.1%} of the best")
    totals = [[sum(run["curve"][-1] for run in rng.choices(pool, k=SEEDS)) for pool in pools] for _ in range(REPLAYS)]
    thorough = statistics.fmean(truth[np.argmax(each)] >= 0.95 * max(truth) for each in totals)
    report(f"{SEEDS} full seeds each pick within 5%", f"{thorough:.0%}")
    covered = statistics.fmean(abs(scores.mean - truth[winner]) <= scores.margin for winner, scores, *_ in races)
    report("the winner's interval covers the truth", f"{covered:.0%}")
    sure = statistics.fmean(replay([pools[number % len(pools)]] * len(pools), rng).is_sure for number in range(REPLAYS))
    report("a sure winner among identical bodies", f"{sure:.1%}")


def stock_rate() -> float:
    """Steps a second of the plain script on Locomotion-v0, over a few of the raced bodies."""
    torch.set_num_threads(1)
    steps, spent = 4096, []
    with tempfile.TemporaryDirectory() as scratch:
        for each in RACED[:: len(RACED) // 3]:
            Path(scratch, "body.xml").write_text(families.body(*each))
            model = plain_sb3.build("sweeprun/Locomotion-v0", f"{scratch}/body.xml")
            plain_sb3.seconds_to_learn(model, 1)  # torch's first update is slow
            spent.append(plain_sb3.seconds_to_learn(model, steps))
    return steps / statistics.fmean(spent)


def headline() -> None:
    truth, races = replays(RACED)
    seconds = statistics.fmean(each.seconds for each in races)
    worth = statistics.fmean(truth[each.winner] for each in races) / max(truth)
    report("a race", f"{seconds:.0f} core-s; its pick has {worth:.0%} of the best")
    stock = [distances(body, "released", 10**6) for body in NAMES["raced"]]
    pick = max(range(len(stock)), key=lambda body: statistics.fmean(stock[body]) if stock[body] else -math.inf)
    report("stock settings' pick", f"{NAMES['raced'][pick]}, which has {truth[pick] / max(truth):.0%} of the best")
    report("  and its own distance at 1M", f"{statistics.fmean(stock[pick]):.1f} m on {len(stock[pick])} seeds")
    rate = stock_rate()
    theirs = len(RACED) * STOCK_SEEDS * 10**6 / rate
    report("stock SB3", f"{rate:,.0f} steps/s, so {theirs:,.0f} core-s by extrapolation: {theirs / seconds:.0f}x")


if __name__ == "__main__":
    for section in sys.argv[1:] or ["race"]:
        {"learner": learner, "race": race, "headline": headline}[section]()
