"""A proposer says which body comes next. `search/` has the one that asks a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

from sweeprun.results import Result
from sweeprun.store.terms import Size
from sweeprun.study.budgets.budget import Stage
from sweeprun.study.planning.plan import Plan
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.planning.setups import Setup
from sweeprun.study.rules.rule import Entrant


class Proposal(NamedTuple):
    admit: Callable[[list[Result]], Plan | None]  # from the checks' records to the runs to train, if any
    checks: Sequence[Future[Result]] = ()


class Proposer(ABC):
    count = 0  # of the bodies that it has proposed, and not given up

    @abstractmethod
    def begin(self, stage: Stage) -> None: ...

    @abstractmethod
    def ask(self) -> Proposal | None:
        """Whenever a core is free. None if it has nothing for now."""

    def tell(self, entrant: Entrant, *, was_stopped: bool) -> None:  # noqa: B027
        """One of its bodies has trained as far as it will."""


class Listed(Proposer):
    """All its robots at once. Under a deadline, its plan has only their first seeds."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def begin(self, stage: Stage) -> None:
        self._next: Plan | None = self._plan
        if size := stage.size:
            places, firsts = range(1 if stage.rule.adds_seeds else size.seeds), resized(self._plan.items, size)
            self._next = replace(self._plan, items=[i.with_seed(i.settings.seed + n) for i in firsts for n in places])

    def ask(self) -> Proposal | None:
        plan, self._next = self._next, None
        return Proposal(lambda _: plan) if plan and plan.items else None


def resized(items: Sequence[PlannedRun], size: Size) -> Iterator[PlannedRun]:
    """For `with_seed`. A parent's file is trained for as long as they are, unless its steps were given."""
    setups: dict[str, Setup] = {}

    def sized(setup: Setup) -> Setup:
        if setup.stored.id not in setups:
            setups[setup.stored.id] = setup.but(**size._asdict())
        return setups[setup.stored.id]

    for item in items:
        relative, settings = item.run and item.run.relative, item.settings
        if relative and settings.parent_file and not (settings.init_steps or settings.steps_before):
            relative = relative.under(sized(relative.setup), None) if size.steps != settings.steps else relative
        yield item.under(sized(item.setup), relative).as_another_entrant(size.steps != settings.steps and size.steps)
