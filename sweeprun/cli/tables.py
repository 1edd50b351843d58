"""The tables that `launch`, `results` and `check` print."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from sweeprun.cli.terminal import score_text, stdout
from sweeprun.results.ranking import Ranking, Row, rank
from sweeprun.results.record import SCORED, Result
from sweeprun.results.variants import setting_text
from sweeprun.values import count_text, format_duration, plural

if TYPE_CHECKING:
    from sweeprun.sweep.preview import Verdict

_TITLES = {
    "eprewmean": "eprewmean",
    "recent_return": "recent",
    "eval_mean": "eval",
    "distance": "distance",
    "zero_action_return": "idle",
}
_NAMES_SHOWN = 4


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


def print_rankings(records: Sequence[Result], rank_by: str) -> None:
    for index, ranking in enumerate(rank(records, rank_by)):
        if index:
            stdout.line()
        _print_ranking(ranking, rank_by)


def _print_ranking(ranking: Ranking, rank_by: str) -> None:
    notes, others = Footnotes(), [name for name in _TITLES if name != rank_by]
    varied = [name for name in ranking.varied if name != "steps"]
    header = ["#", "robot", *varied, _TITLES[rank_by], "95% CI", "", *(_TITLES[name] for name in others)]
    rows = [
        [
            str(row.rank or ""),
            row.name,
            *(setting_text(row.varied[name]) for name in varied),
            score_text(row.mean) or "null",
            "" if row.margin is None else f"+-{score_text(row.margin)}",
            "~" * row.ties_with_best,
            *(score_text(row.mean_of(name)) for name in others),
            count_text(row.steps) if row.steps else "",
            _status_text(row),
            notes.marks(row.name, dict.fromkeys(_reasons(row), "") | row.warnings),
        ]
        for row in ranking.rows
    ]
    stdout.line(f"{ranking.task}, ranked by {rank_by}", "bold")
    stdout.table([*header, "steps", "status", "notes"], rows, left={"robot", "status", "notes"})
    notes.print()
    if any(row.ties_with_best for row in ranking.rows):
        stdout.line("~ cannot be told from the best (Welch's t-test at 5%).")
    for note in ranking.notes:
        stdout.line(note, "yellow")


def _status_text(row: Row) -> str:
    if len(row.records) == 1:
        return row.records[0].status
    return ", ".join(f"{count} {status}" for status, count in row.statuses.items())


def _reasons(row: Row) -> Iterable[str]:
    mixed = len(row.statuses) > 1
    for record in row.records:
        if record.reason and record.status not in SCORED:
            yield f"{f'seed {record.seed} ' * mixed}{record.status}: {record.reason}"


def print_verdicts(verdicts: Sequence["Verdict"]) -> None:
    notes = Footnotes()
    rows = [
        [
            verdict.name,
            verdict.status,
            "" if verdict.controls is None else str(verdict.controls),
            f"{verdict.mass:.3g} kg" if verdict.mass else "",
            f"{verdict.control_step:.4g} s" if verdict.control_step else "",
            format_duration(verdict.estimated_s) if verdict.estimated_s else "",
            notes.marks(verdict.name, dict.fromkeys(filter(None, [verdict.reason, *verdict.warnings]), "")),
        ]
        for verdict in verdicts
    ]
    header = ["robot", "status", "controls", "mass", "control step", "est. training", "notes"]
    stdout.table(header, rows, left={"robot", "status", "notes"})
    notes.print()
    _print_choices([verdict for verdict in verdicts if verdict.choices])


def _print_choices(verdicts: Sequence["Verdict"]) -> None:
    if verdicts:
        kwargs = list(verdicts[0].choices)
        stdout.line()
        stdout.line("What the task chose. Override any of it with --env-kwarg NAME=VALUE.")
        rows = [[verdict.name, *(verdict.choices[name] for name in kwargs)] for verdict in verdicts]
        stdout.table(["robot", *kwargs], rows, left={"robot", *kwargs})
