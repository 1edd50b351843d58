"""search.json: a search's terms, every body that it has asked for, and what it concluded."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from sweeprun.errors import UsageError
from sweeprun.store.atomic import read_sealed, write_sealed
from sweeprun.store.layout import FORMAT, OutputFolder, refuse_newer_format

TrialState = Literal["running", "scored", "stopped", "unscored", "failed", "rejected"]


@dataclass
class Trial:
    number: int  # among all that were asked for, the rejected too
    parameters: dict[str, Any]
    state: TrialState = "running"
    name: str | None = None  # once it is known to be trained
    reason: str | None = None
    digest: str | None = None
    recipes: list[str] = field(default_factory=list)
    early_values: list[float] | None = None  # at the rung where a hopeless one stops
    values: list[float] | None = None
    tells_nothing: bool = False  # it repeats a body whose score was not known yet
    core_seconds: float = 0.0
    finished_as: int | None = None  # its place in the order in which they ended
    memory: dict[str, Any] = field(default_factory=dict)  # the sampler's

    @property
    def words(self) -> str:
        return " ".join(f"{name}={f'{v:.4g}' if isinstance(v, float) else v}" for name, v in self.parameters.items())


@dataclass
class SearchRecord:
    terms: dict[str, Any]
    wanted: int
    trials: list[Trial] = field(default_factory=list)
    conclusion: dict[str, Any] | None = None

    @property
    def counted(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.name]

    @property
    def best_first(self) -> list[Trial]:
        return sorted(
            (t for t in self.trials if t.name and t.values), key=lambda trial: trial.values or [], reverse=True
        )

    def write(self, out: OutputFolder) -> None:
        write_sealed(out.search, {"format": FORMAT, **asdict(self)})


def read_search(out: OutputFolder) -> SearchRecord | None:
    content, intact = read_sealed(out.search)
    if not out.search.exists():
        return None
    refuse_newer_format(content or {}, out.search)
    if not (content and intact):
        raise UsageError(f"{out.search} is damaged. Delete it: the search then starts again, and reuses what it can.")
    trials = [Trial(**trial) for trial in content["trials"]]
    return SearchRecord(content["terms"], content["wanted"], trials, content["conclusion"])
