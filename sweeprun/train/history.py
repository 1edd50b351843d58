"""A run's story so far: a row for each rollout, under SB3's column names, and its running totals."""

import csv
import io
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import KVWriter, TensorBoardOutputFormat

from sweeprun.store.progress import SCORE, SCORES, STEPS
from sweeprun.train.starts import Starts
from sweeprun.values import finite_or_none

_NOT_FOR_TENSORBOARD = ("time/iterations", "time/time_elapsed", STEPS, "train/n_updates")


@dataclass
class Course:
    """What the callbacks must remember."""

    # For each shortcut that was asked for: the step at which it was left, None while it is in use, and why.
    left_at: dict[str, int | None] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    earned: list[float] = field(default_factory=list)  # by each env, since the last review
    reviewed_at: int = 0
    blow_ups: int = 0
    gap: float = 0.0  # between what the two kinds of physics have lately earned, in units of the envs' spread
    rates: list[float] = field(default_factory=list)  # the mean reward for a step, at each review with the mirror
    ending_from: int | None = None  # the step at which the ending began
    episodes_before_scoring: int | None = None

    def uses(self, shortcut: str) -> bool:
        return self.left_at.get(shortcut, 0) is None

    def take(self, shortcut: str, note: str) -> None:
        """Unless it has been left."""
        self.left_at.setdefault(shortcut, None)
        self.notes.setdefault(shortcut, note)

    def leave(self, shortcut: str, steps: int, note: str) -> None:
        self.left_at[shortcut], self.notes[shortcut] = steps, note

    def summary(self, first: int, last: int) -> dict[str, Any] | None:
        used = {name: max(0, (last if step is None else step) - first) for name, step in self.left_at.items()}
        return {name: {"steps": used[name], "note": self.notes[name]} for name in used} or None


@dataclass
class History:
    rows: list[dict[str, float]] = field(default_factory=list)
    rollout_s: float = 0.0
    update_s: float = 0.0
    wall_s: float = 0.0
    notices: list[str] = field(default_factory=list)
    read_files: dict[str, str] = field(default_factory=dict)
    starts: Starts = field(default_factory=Starts)
    course: Course = field(default_factory=Course)
    abandoned_steps: int = 0  # those of the other starts, and `steps_before`
    leading_scores: dict[str, float] | None = None  # of the best start so far, while another warms up

    def __post_init__(self) -> None:
        if isinstance(self.starts, dict):
            self.starts = Starts(**self.starts)
        if isinstance(self.course, dict):
            self.course = Course(**self.course)

    def note(self, *notices: str) -> None:
        self.notices = [*dict.fromkeys([*self.notices, *notices])]

    def curve(self) -> list[list[Any]]:
        return [[int(row[STEPS]), finite_or_none(row.get(SCORE))] for row in self.rows]

    def latest(self, column: str) -> float | None:
        return finite_or_none(self.rows[-1].get(column)) if self.rows else None

    def as_csv(self) -> bytes:
        text = io.StringIO()
        writer = csv.DictWriter(text, sorted({column for row in self.rows for column in row}), lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        return text.getvalue().encode()


def plain_numbers(values: dict[str, Any]) -> dict[str, float]:
    return {name: value if isinstance(value, int) else float(value) for name, value in values.items()}


class HistoryWriter(KVWriter):
    """Takes what SB3 logs. Its counters start again at a resume, so they are set from the history."""

    def __init__(self, history: History, steps_before: int, tensorboard: Path | None) -> None:
        self._history, self._steps_before = history, steps_before
        self._tensorboard = None
        if tensorboard:
            # Events from after the last checkpoint would otherwise appear twice.
            shutil.rmtree(tensorboard, ignore_errors=True)
            self._tensorboard = TensorBoardOutputFormat(str(tensorboard))
            for row in history.rows:
                self._show(row)

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        history = self._history
        seconds = history.rollout_s + history.update_s
        row = plain_numbers(key_values)
        row["time/iterations"], row["time/time_elapsed"] = len(history.rows) + 1, int(seconds)
        row[STEPS] = step + history.abandoned_steps
        row["time/fps"] = int((row[STEPS] - self._steps_before) / seconds)
        if history.starts.tried:
            row["starts/start"] = history.starts.current
        if history.leading_scores is not None:
            own = {f"starts/{name.partition('/')[2]}": row.pop(name) for name in SCORES if name in row}
            row.update(own | history.leading_scores)
        history.rows.append(row)
        self._show(row)

    def _show(self, row: dict[str, float]) -> None:
        if self._tensorboard:
            shown = {name: value for name, value in row.items() if name not in _NOT_FOR_TENSORBOARD}
            self._tensorboard.write(shown, dict.fromkeys(shown, ()), int(row[STEPS]))

    def close(self) -> None:
        if self._tensorboard:
            self._tensorboard.close()
