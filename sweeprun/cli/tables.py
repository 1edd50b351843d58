"""The tables that `launch`, `results` and `check` print."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sweeprun.cli.terminal import stdout
from sweeprun.results.criterion import Criterion
from sweeprun.results.grouping import setting_text
from sweeprun.results.ranking import Ranking, Row, rank
from sweeprun.results.record import SCORED, Result
from sweeprun.results.verdict import verdict_of
from sweeprun.task.registry import find_task
from sweeprun.values import count_text, listed, plural, score_text

_TITLES = {
    "eprewmean": "eprewmean",
    "recent_return": "recent",
    "eval_mean": "eval",
    "distance": "distance",
    "zero_action_return": "idle",
}
_OF_A_GAIT = ("distance", "speed", "cost_of_transport", "stride_hz", "tilt", "eprewmean")
_NAMES_SHOWN, _LONGEST_TITLE = 4, 20


class Footnotes:
    """Says each text once, however many rows it concerns."""

    def __init__(self) -> None:
        self._names: defaultdict[str, dict[tuple[str, str], None]] = defaultdict(dict)
        self._numbers: dict[str, int] = {}

    def marks(self, name: str, texts: Mapping[str, str]) -> str:
        """Each text comes with the seeds that it is limited to, if any."""
        numbers = set()
        for text, seeds in texts.items():
            self._names[text][name, seeds] = None
            numbers.add(self._numbers.setdefault(text, len(self._numbers) + 1))
        return "".join(f"[{number}]" for number in sorted(numbers))

    def print(self) -> None:
        if self._numbers:
            stdout.line()
        for text, number in self._numbers.items():
            named = self._names[text]
            who = ", ".join(name + f" ({seeds})" * bool(seeds) for name, seeds in named)
            if len(named) > _NAMES_SHOWN:
                who = plural(len({name for name, _ in named}), "robot")
                who += " (not on every seed)" * any(seeds for _, seeds in named)
            stdout.line(f"[{number}] {who}: {text}")


def print_rankings(records: Sequence[Result], rank_by: Criterion | str) -> None:
    for index, ranking in enumerate(rank(records, rank_by)):
        if index:
            stdout.line()
        _print_ranking(ranking)


def _steps_text(row: Row) -> str:
    """A script that reports none is taken to have trained for those that it was told."""
    steps = row.steps or max(record.planned_steps or 0 for record in row.records) * (row.mean is not None)
    return count_text(steps) if steps else ""


def _print_ranking(ranking: Ranking) -> None:
    notes, measure, criterion = Footnotes(), ranking.measure, ranking.criterion
    shown = _OF_A_GAIT if find_task(ranking.rows[0].records[0].env or "").barring else _TITLES
    others = [] if ranking.tasks else [n for n in dict.fromkeys([*criterion.fitness.names, *shown]) if n != measure]
    varied = [name for name in ranking.varied if name != "steps"]
    title = _TITLES.get(measure, measure if len(measure) <= _LONGEST_TITLE else "fitness")
    header = ["#", "robot", *varied, title, "95% CI", "", *ranking.tasks, *(_TITLES.get(name, name) for name in others)]
    rows = [
        [
            str(row.rank or ""),
            " = ".join(row.names),
            *(setting_text(row.varied[name]) for name in varied),
            score_text(row.mean) or "null",
            interval_cell(row),
            "~" * row.ties_with_best + "!" * (row.seeds.barred and not row.withdrawn_as),
            *(score_text(scores.mean) for scores in row.by_task.values()),
            *(score_text(row.mean_of(name)) for name in others),
            _steps_text(row),
            _status_text(row),
            notes.marks(row.name, dict.fromkeys(_reasons(row, criterion), "") | row.warnings),
        ]
        for row in ranking.rows
    ]
    stdout.line(f"{ranking.task}, ranked by {measure}", "bold")
    stdout.table([*header, "steps", "status", "notes"], rows, left={"robot", "status", "notes"})
    notes.print()
    if any(row.ties_with_best for row in ranking.rows):
        stdout.line("~ may be the best: no other robot beats it by more than luck would, at 5% for the whole field.")
    if barred := [row for row in ranking.rows if row.seeds.barred and not row.withdrawn_as]:
        flags = listed(list(dict.fromkeys(flag for row in barred for flag in row.barring)))
        stdout.line(f"! is flagged {flags}, so it ranks below the sound robots.")
    for note in ranking.notes:
        stdout.line(note, "yellow")
    if ranking.leader and ranking.leader.margin is not None and len(ranking.rows) > 1:
        stdout.line(verdict_of(ranking).text, "bold")


def interval_cell(row: Row) -> str:
    if row.interval is None:
        return ""
    return " to ".join(map(score_text, row.interval)) if row.seeds.bounds else f"+-{score_text(row.margin)}"


def _status_text(row: Row) -> str:
    if row.withdrawn_as:
        return row.withdrawn_as
    if len(row.records) == 1:
        return row.records[0].status
    return ", ".join(f"{count} {status}" for status, count in row.statuses.items())


def _reasons(row: Row, criterion: Criterion) -> Iterable[str]:
    mixed = len(row.statuses) > 1
    for record in row.records:
        if record.reason and record.status not in SCORED:
            yield f"{f'seed {record.seed} ' * mixed}{record.status}: {record.reason}"
        elif record.eprewmean is not None and (why := criterion.fitness_for(record).judge(record)[1]):
            yield f"It has no fitness: {why}."
