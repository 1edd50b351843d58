"""search.json: a search's terms, every body that it has asked for, and what it concluded.

While it runs, each change to a trial is a line of search.jsonl.
"""

import bisect
import contextlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from sweeprun.errors import UsageError
from sweeprun.store.atomic import append_lines, read_sealed, write_sealed
from sweeprun.store.layout import FORMAT, OutputFolder, refuse_newer_format
from sweeprun.store.migrate.files import upgrade_search

TrialState = Literal["running", "scored", "stopped", "unscored", "failed", "rejected"]
NO_LIMIT = 10**9  # of trials, under a deadline
START = "start"  # the name of the trial that a search begins with. Further ones are start-2 and so on
INHERITED = "(parent)"  # the `init_from` of a trial that starts from its parent's policy


@dataclass(eq=False)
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
    parent: str | None = None  # the name of the trial that it comes from
    change: str | None = None  # how its body was made from that one's, in words
    inherits: bool = False  # it starts from that one's policy

    @property
    def is_a_start(self) -> bool:
        return (self.name or "").startswith(START)

    @property
    def words(self) -> str:
        return " ".join(f"{name}={f'{v:.4g}' if isinstance(v, float) else v}" for name, v in self.parameters.items())

    @property
    def summary(self) -> str:
        return f"{self.parent or 'a starting body'} with {self.change}" if self.change else self.words

    @property
    def introduction(self) -> str:
        return f"The parameters of {self.name}: {self.words}"


@dataclass
class SearchRecord:
    terms: dict[str, Any]
    wanted: int
    trials: list[Trial] = field(default_factory=list)
    conclusion: dict[str, Any] | None = None
    winners: list[str] = field(default_factory=list)  # of its earlier finals, the latest last
    keywords: dict[str, Any] | None = None  # that ask for it again, from the folder's own copies of its files

    def __post_init__(self) -> None:
        self.counted = [trial for trial in self.trials if trial.name]
        self.named = {trial.name: trial for trial in self.trials if trial.name}
        self.best_first: list[Trial] = []
        for trial in self.counted:
            self.place(trial)
        self._written = len(self.trials)

    def name(self, trial: Trial, name: str) -> None:
        trial.name, self.named[name] = name, trial
        self.counted.append(trial)

    def place(self, trial: Trial) -> None:
        """Among the best, once it has its values."""
        if trial.values:
            bisect.insort(self.best_first, trial, key=lambda each: ([-v for v in each.values or ()], each.number))

    def descent(self, trial: Trial) -> list[Trial]:
        """Its ancestors, the eldest first, and then itself."""
        line = [trial]
        while line[-1].parent:
            line.append(self.named[line[-1].parent])
        return line[::-1]

    def write(self, out: OutputFolder) -> None:
        write_sealed(out.search, {"format": FORMAT, **asdict(self)})
        out.search_changes.unlink(missing_ok=True)
        self._written = len(self.trials)

    def write_change(self, out: OutputFolder, trial: Trial) -> None:
        """With all trials that have been asked for since the last."""
        changed = [trial] * (trial.number < self._written) + self.trials[self._written :]
        append_lines(out.search_changes, map(vars, changed))
        self._written = len(self.trials)


def read_search(out: OutputFolder) -> SearchRecord | None:
    changes = b""
    with contextlib.suppress(FileNotFoundError):
        changes = out.search_changes.read_bytes()
    content, intact = read_sealed(out.search)
    if not out.search.exists():
        return None
    refuse_newer_format(content or {}, out.search)
    if not (content and intact):
        raise UsageError(f"{out.search} is damaged. Delete it: the search then starts again, and reuses what it can.")
    content = upgrade_search(content)
    trials = [Trial(**trial) for trial in content["trials"]]
    with contextlib.suppress(ValueError, TypeError):  # a crash has cut the last line short
        for line in changes.splitlines():
            trial = Trial(**json.loads(line))
            trials[trial.number : trial.number + 1] = [trial]
    earlier = [content["conclusion"]["verdict"]["winner"]] if content["conclusion"] else []
    winners = [name for name in content["winners"] if name not in earlier] + earlier
    return SearchRecord(
        content["terms"], content["wanted"], trials, content["conclusion"], winners, content["keywords"]
    )
