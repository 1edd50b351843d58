"""Where a search's bodies come from. All else is the same for `search` and `evolve`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from sweeprun.results.criterion import Criterion
from sweeprun.robot.source import Robot
from sweeprun.settings import Settings
from sweeprun.store.trials import SearchRecord, Trial

# For a trial that starts from its parent's policy: its share of the steps, and its evaluation's episodes.
CHILD_SHARE, _CHILD_EPISODES = 1 / 16, 2
_USUAL_EPISODE = 512  # steps


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


class Survey(NamedTuple):
    """Bodies that are not trained or kept: each plays one episode with its parent's policy."""

    probes: list[Trial]
    tell: Callable[[list[list[float] | None]], None]  # their values


class Sampler(Protocol):
    """It numbers its trials in the order in which they are asked for, and may give each a `parent`."""

    def ask(self, wanted: dict[str, Any] | None = None) -> Trial | Survey | None:
        """None if it has to wait for a trial that is under way."""

    def ask_at_random(self) -> Trial:
        """For when it keeps coming back to bodies that have been tried."""

    def tell(self, trial: Trial) -> None: ...


class Bodies(ABC):
    """`folder` is the search's own, for copies of what its bodies are made from."""

    command: ClassVar[str] = "search"
    keywords: ClassVar[tuple[str, ...]]  # those that only this kind takes
    defaults: ClassVar[Mapping[str, Any]] = {}  # of the others
    names: Collection[str]  # of a trial's parameters
    starts: Sequence[dict[str, Any]]  # the parameters of the bodies to begin with, and to compare with
    method: str  # for the plan
    source = "the template"  # for messages
    terms: dict[str, Any]  # that must stay the same for earlier trials to count
    trials, usual_trials = 50, 24  # by default, and that a deadline leaves time for if it can
    inherits = True  # a trial with a parent starts from that one's policy
    trial_share = 1.0  # what a trial usually costs, as a share of a run from scratch

    def __init__(self, given: Mapping[str, Any], settings: Settings, criteria: Sequence[Criterion]) -> None:
        """Raises UsageError."""
        self._given, self._settings, self._criteria = given, settings, criteria

    @abstractmethod
    def new_sampler(self, record: SearchRecord, slots: int) -> Sampler: ...

    def most_at_once(self, trials: int) -> int:
        return trials

    @abstractmethod
    def pilot(self) -> Robot:
        """A usual one, to time."""

    @abstractmethod
    def make(self, trial: Trial, folder: Path) -> Robot:
        """The same one whenever it is asked. One that cannot be made has a `defect`."""

    @abstractmethod
    def keep(self, trial: Trial, robot: Robot, folder: Path) -> None:
        """What `make` will need after a kill, for one that is to be trained."""

    @abstractmethod
    def keep_in(self, folder: Path) -> dict[str, Any] | None:
        """Copies its files, and returns its keywords with paths from there. None if it is made of Python functions."""

    @staticmethod
    def reopened(keywords: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Those of the keywords from `keep_in` that name its copies."""
        return {"template": str(folder / keywords["template"])}

    def after_its_parent(self, trial: Trial, steps: int, episode: float) -> dict[str, Any]:
        """The settings under which it goes on from its parent's policy, in place of `steps` from scratch.

        There is time for each env to end an `episode` in either half, or it would have no eprewmean.
        """
        episodes = 2 if any(each.fitness.needs_evaluation(set(self.names)) for each in self._criteria) else 8
        fewest = episodes * self._settings.env_count * 128 * math.ceil(max(episode, _USUAL_EPISODE) / 128)
        evaluated = self._settings.eval_episodes if "eval_episodes" in self._given else _CHILD_EPISODES
        return {"steps": min(steps, max(fewest, math.ceil(CHILD_SHARE * steps))), "eval_episodes": evaluated}

    def most_promising(self, best_first: Sequence[Trial]) -> Sequence[int]:
        """Their places, in the order in which they go to a final that has no retest before it."""
        return range(len(best_first))

    @abstractmethod
    def findings(self, record: SearchRecord, winner: Trial) -> dict[str, Any]:
        """Fields of the result, with the `lines` that tell them."""
