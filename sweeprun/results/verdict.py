"""Who won a ranking, by how much, and how surely."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sweeprun.results.ranking import Ranking, Row
from sweeprun.results.seed_scores import FEWEST_TO_BE_SURE
from sweeprun.values import listed, named_score, plural, score_text

_DOUBTS = {"idle": "does no better than standing still", "fell": "falls over", "vibrates": "vibrates"}
_DOUBTS |= {"unstable": "makes the physics blow up", "suspect_model": "seems to be a broken model"}
_DOUBTS |= {"overheats": "overheats"}


@dataclass(frozen=True)
class Verdict:
    """Intervals are 95% confidence intervals, and need two seeds or more."""

    text: str
    winner: str | None = None  # the sound robot that ranks first
    sure: bool = False  # whether it beats all who went as far by more than luck would
    score: float | None = None
    interval: tuple[float, float] | None = None
    runner_up: str | None = None
    lead: float | None = None
    lead_interval: tuple[float, float] | None = None
    tied: list[str] = field(default_factory=list)  # those that may be as good as the winner
    fresh_seeds: bool = False  # whether the figures are from seeds that had no part in choosing it

    def __str__(self) -> str:
        return self.text


def interval_text(interval: Sequence[float] | None) -> str:
    return "95% interval {} to {}".format(*map(score_text, interval)) if interval else ""


def verdict_of(ranking: Ranking) -> Verdict:
    first = ranking.leader
    if first is None:
        text = _flagged(ranking, None)
        return Verdict(f"No sound robot has a score.{text}" if text else "No robot has a score.")
    rivals, unit = ranking.contenders[1:], f" {ranking.unit}" * bool(ranking.unit)
    close = [row for row in rivals if row.ties_with_best or None in (row.margin, first.margin)]
    briefer = [row for row in rivals if row.name != first.name and _steps(row) < _steps(first)]
    tied = [row.name for row in rivals if row in close or row in briefer]
    interval, seeds = first.interval, "fresh seed" if first.on_fresh_seeds else "seed"
    basis = ", ".join(filter(None, [plural(len(first.seeds.values), seeds), interval_text(interval)]))
    sure = bool(rivals) and not tied and not first.seeds.nulls
    score = named_score(ranking.measure, first.mean, ranking.unit)
    text = f"{first.label} {'wins' if sure else 'leads'} with {score} ({basis})."
    lead = first.seeds.lead_over(rivals[0].seeds)[0] if rivals else None
    within = first.seeds.lead_interval(rivals[0].seeds) if rivals else None
    if rivals:
        bare = f"{score_text(lead)}{unit}"
        gap = bare + f" ({interval_text(within)})" * bool(within)
        if sure:
            text += f" It beats {rivals[0].label}, the next best, by {gap}."
        elif within is None or len(first.seeds.values) + len(rivals[0].seeds.values) < FEWEST_TO_BE_SURE:
            text += f" Its lead of {bare} over {rivals[0].label} may be luck: more seeds would tell."
        else:
            text += f" It cannot be told apart from {listed([row.label for row in close])}." if close else ""
            text += f" Its lead over {rivals[0].label} is {gap}."
    if briefer:
        text += f" It has trained for longer than {listed([row.label for row in briefer])}, which may yet catch up."
    if first.seeds.nulls:
        text += f" {plural(first.seeds.nulls, 'other run')} of it gave no score that counts."
    second = rivals[0].name if rivals else None, lead, within
    text += _doubts(first) + _flagged(ranking, first) + _frozen(ranking, first)
    return Verdict(text, first.name, sure, first.mean, interval, *second, tied, first.on_fresh_seeds)


def _steps(row: Row) -> int:
    return row.settings.get("steps") or 0


def doubted_for(row: Row) -> list[str]:
    """The flags that speak against it, of the runs that its score is from."""
    return [flag for flag in _DOUBTS if any(flag in record.flags for record in row.counted)]


def _doubts(first: Row) -> str:
    doubts = [_DOUBTS[flag] for flag in doubted_for(first)]
    if first.mean_of("metrics.targets_reached") == 0:
        doubts.append("reached no target")
    return f" But it {listed(doubts, 9)}." * bool(doubts)


def _frozen(ranking: Ranking, first: Row) -> str:
    """A frozen run lowers a robot's score, but only under a fitness from the evaluation."""
    names = [row.name for row in ranking.rows if row.rank and "frozen" in row.flags]
    if not names or not ranking.criterion.fitness.needs_evaluation():
        return ""
    doubt = "its score is too low" if names == [first.name] else "this order may be wrong"
    return f" A run of {listed(names)} is frozen (it moves only with its training noise), so {doubt}."


def _flagged(ranking: Ranking, first: Row | None) -> str:
    barred = [row for row in ranking.rows if row.seeds.barred and row.rank]
    higher = [row for row in barred if first is None or (row.seeds.mean or 0) > (first.seeds.mean or 0)]
    if not higher:
        return ""
    flags = listed(list(dict.fromkeys(flag for row in higher for flag in row.barring)))
    but = "scored higher, but " * (first is not None)
    return f" {listed([row.name for row in higher])} {but}may not win: flagged {flags}. --allow overrides that."
