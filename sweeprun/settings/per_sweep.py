"""What holds for a whole sweep. None of it changes a run's result."""

import re
from dataclasses import dataclass, fields
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.settings.readers import read_choice, read_field, read_text
from sweeprun.values import parse_count, parse_cpu_list, parse_flag

RANK_FIELDS = ("eprewmean", "recent_return", "eval_mean", "distance")


@dataclass(frozen=True)
class Options:
    out: str = "runs"
    jobs: int | None = None
    cpus: tuple[int, ...] | None = None
    lease: bool = True
    cluster: Any = None  # a Dask scheduler's address, or a Client
    shard: tuple[int, int] | None = None
    halving: int | None = None
    min_steps: int | None = None
    rank_by: str = "eprewmean"

    def __post_init__(self) -> None:
        read_field(self, "out", read_text)
        read_field(self, "jobs", parse_count, optional=True)
        read_field(self, "cpus", lambda _, value: parse_cpu_list(value), optional=True)
        read_field(self, "lease", parse_flag)
        read_field(self, "shard", _shard, optional=True)
        read_field(self, "halving", parse_count, optional=True, minimum=2)
        read_field(self, "min_steps", parse_count, optional=True)
        read_field(self, "rank_by", read_choice, choices=RANK_FIELDS)
        if self.min_steps and not self.halving:
            raise UsageError("--min-steps does nothing without --halving. Add --halving 3, or drop it.")
        if self.halving and self.shard:
            raise UsageError("--halving compares all robots, but a --shard sees only its own. Drop one.")
        if self.cluster is not None and self.cpus:
            raise UsageError("--cpus chooses among this machine's CPUs, so it cannot go with --cluster.")


def _shard(name: str, value: Any) -> tuple[int, int]:
    text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"{name} must be I/N with I from 0 to N-1, such as 0/4, not {value!r}.")
    return int(match[1]), int(match[2])


OPTION_NAMES = tuple(each.name for each in fields(Options))
