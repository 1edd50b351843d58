"""The records of a sweep."""

from collections.abc import Iterable, Sequence
from typing import Any, overload

from sweeprun.errors import SweeprunError
from sweeprun.results.ranking import leaders
from sweeprun.results.record import FIELDS, Result


class Results(Sequence[Result]):
    """Records in input order: each robot's seeds, then the next robot's."""

    def __init__(self, records: Iterable[Result], rank_by: str = "eprewmean") -> None:
        self._records = list(records)
        self.rank_by = rank_by

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> "Results": ...
    def __getitem__(self, index: int | slice) -> "Result | Results":
        return Results(self._records[index], self.rank_by) if isinstance(index, slice) else self._records[index]

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        return f"Results({self._records!r})"

    @property
    def best(self) -> Result | None:
        """The best seed of the robot that ranks first, or None if nothing has a score."""
        first = leaders(self, self.rank_by)
        if len(first) > 1:
            raise SweeprunError("these runs are on different tasks, so none is best. Pick one task's records.")
        return first[0].best if first else None

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each record and a column for each field."""
        try:
            import pandas
        except ImportError:
            raise SweeprunError("to_pandas() needs pandas: pip install pandas") from None
        return pandas.DataFrame([record.to_dict() for record in self], columns=list(FIELDS))


class SweepStopped(SweeprunError):
    """The sweep ended early, on a full disk or `sweeprun stop`. `results` holds what it had reached."""

    def __init__(self, message: str, results: Results | None = None) -> None:
        super().__init__(message)
        self.results = results
