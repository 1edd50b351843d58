"""Which of a search's trials stop early, and which reach its final. This sees only scores: a value for each fitness."""

import math
import statistics
from collections.abc import Sequence

Values = Sequence[float]

EARLY_SHARE = 0.4  # of the steps
FINALISTS = 3
_BEHIND, _FEWEST_TO_JUDGE_BY, _MOST_TO_JUDGE_BY = 0.6, 6, 200
_GENERATIONS, _LEAST_WIDTH = 5, 8
MOST_CONTENDERS, _TRIALS_FOR_EACH = 8, 10
_BY_THEIR_OWN, _MOST_NEIGHBOURS_ONE_IN = 2, 8
LATECOMERS = 2  # places in a final that is begun early, for the trials that end meanwhile


def is_hopeless(early: Values | None, others: Sequence[Values]) -> bool:
    """Whether, at `EARLY_SHARE`, it is behind most others on every fitness."""
    others = others[-_MOST_TO_JUDGE_BY:]
    ahead = (all(a > b for a, b in zip(theirs, early or (), strict=True)) for theirs in others)
    return early is not None and len(others) >= _FEWEST_TO_JUDGE_BY and statistics.fmean(ahead) >= _BEHIND


def most_at_once(trials: int) -> int:
    """So that most trials are chosen in the light of others' results, however many cores there are."""
    return max(_LEAST_WIDTH, math.ceil(trials / _GENERATIONS))


def undominated(points: Sequence[Values]) -> list[int]:
    def beats(first: Values, second: Values) -> bool:
        return first != second and all(a >= b for a, b in zip(first, second, strict=True))

    return [index for index, point in enumerate(points) if not any(beats(other, point) for other in points)]


def contenders(best_first: Sequence[Values], trials: int) -> list[int]:
    """The best few, or for several fitnesses an even spread over the Pareto front."""
    if all(len(values) == 1 for values in best_first):
        return list(range(min(len(best_first), MOST_CONTENDERS, max(FINALISTS, trials // _TRIALS_FOR_EACH))))
    front = undominated(best_first)
    count = min(len(front), MOST_CONTENDERS)
    return [front[round(place * (len(front) - 1) / max(1, count - 1))] for place in range(count)]


def by_score_and_neighbours(points: Sequence[Values], scores: Sequence[float]) -> list[int]:
    """The best few by their own score, and then all by the mean score of the bodies most like them.

    Of a thousand trials, the first are mostly the luckiest. Luck averages out among neighbours.
    """
    import numpy as np  # these are slow to import
    from scipy.spatial import KDTree

    if not points:
        return []
    count = math.ceil(min(2 * math.sqrt(len(points)), len(points) / _MOST_NEIGHBOURS_ONE_IN))
    around = np.take(scores, KDTree(points).query(points, [*range(1, 1 + count)])[1]).mean(axis=1)
    own, shared = (sorted(range(len(scores)), key=each.__getitem__, reverse=True) for each in (scores, around))
    return [*dict.fromkeys([*own[:_BY_THEIR_OWN], *shared])]


def after_a_retest(first: Sequence[Values], again: Sequence[Values | None]) -> list[int]:
    """Best first by both scores, and last those that did not score again."""
    sums = {index: first[index][0] + values[0] for index, values in enumerate(again) if values}
    return sorted(range(len(first)), key=lambda index: (index not in sums, -sums.get(index, 0)))
