"""How often a verdict is sure, on simulated robots whose seeds are normal with a spread of 1.

python -m benchmarks.verdicts [REPEATS]    (two minutes for the default 1,000)

Each cell has the share of sure verdicts among equal robots, and among equal robots of whose seeds half learn (+20);
and then, with one robot better by 3 and by 6, the share that surely name it.
"""

import random
import sys
from collections.abc import Callable

from benchmarks.common import replayed
from sweeprun.results.combining import MEAN_RANK, WEIGHTS, WORST, combine
from sweeprun.results.seed_scores import SeedScores, as_finalists, as_rivals, in_order, tied_with_first
from sweeprun.study.rules.rounds import STANDARD_RACE

Draw = Callable[[int], list[float]]  # a robot's score on each seed
TASKS = dict.fromkeys("abc", 1.0)


def sure_winner(scores: dict[int, SeedScores]) -> int | None:
    robots = list(scores)
    order = [robots[place] for place in in_order(list(scores.values()), list(map(str, robots)))]
    return None if tied_with_first(as_rivals([scores[robot] for robot in order], len(order))) else order[0]


def plain(robots: int, seeds: int, draw: Draw) -> int | None:
    return sure_winner({robot: SeedScores(draw(robot)) for robot in range(robots)})


def race(robots: int, seeds: int, draw: Draw) -> int | None:
    drawn, rounds = [draw(robot) for robot in range(robots)], STANDARD_RACE.rounds(robots, seeds)
    scores = replayed(rounds, robots, lambda robot, now: SeedScores([drawn[robot][seed] for seed in now.seeds]))
    return sure_winner(dict(zip(scores, as_finalists(list(scores.values())), strict=True)))


def three_tasks(way: str) -> Callable[[int, int, Draw], int | None]:
    def winner(robots: int, seeds: int, draw: Draw) -> int | None:
        places = tuple(range(seeds))
        bodies = [{task: SeedScores(draw(robot), seeds=places) for task in TASKS} for robot in range(robots)]
        return sure_winner(dict(enumerate(combine(bodies, way, TASKS))))

    return winner


def cell(winner: Callable[[int, int, Draw], int | None], robots: int, seeds: int, repeats: int) -> str:
    rng = random.Random(0)

    def winners(lead: float, count: int, learning: float = 0) -> list[int | None]:
        def draw(robot: int) -> list[float]:
            return [rng.gauss(lead * (robot == 0) + learning * rng.randrange(2), 1) for _ in range(seeds)]

        return [winner(robots, seeds, draw) for _ in range(count)]

    found = ", ".join(f"{winners(lead, repeats // 5).count(0) / (repeats // 5):.0%}" for lead in (3, 6))
    false = ", ".join(f"{1 - winners(0, repeats, learning).count(None) / repeats:.1%}" for learning in (0, 20))
    return f"{false}; {found}"


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    for label, way in {
        "plain": plain,
        "race": race,
        **{w: three_tasks(w) for w in (MEAN_RANK, WORST, WEIGHTS)},
    }.items():
        for seeds in (3, 4, 5) if way in (plain, race) else (3, 5):
            cells = (cell(way, robots, seeds, repeats) for robots in (2, 3, 10, 50))
            print(f"| {label} | {seeds} | {' | '.join(cells)} |", flush=True)
