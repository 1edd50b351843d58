"""How much of a plan is done already, in part or by halving's earlier decisions. It changes nothing."""

from dataclasses import dataclass, replace

from sweeprun.results import Result
from sweeprun.settings import Options
from sweeprun.store.layout import OutputFolder
from sweeprun.store.records import make_record, read_state, unreadable
from sweeprun.sweep.halving import Halving
from sweeprun.sweep.plan import Plan, Planned
from sweeprun.sweep.work import Lineages


@dataclass(frozen=True)
class Outlook:
    """Both are keyed by the place in the plan."""

    stopped: dict[int, Result]
    continuing: dict[int, int]  # with about the step that each has reached


def look_ahead(plan: Plan, options: Options) -> Outlook:
    out = OutputFolder(options.out)
    if not out.runs.is_dir():
        return Outlook({}, {})
    stopped = _stopped_again(out, plan.items, options) if options.halving else {}
    lineages, continuing = Lineages(out), {}
    for place, item in enumerate(plan.items):
        if item.run and not item.finished and place not in stopped:
            own = out.run(item.run.id)
            if folder := own if own.checkpoint.exists() else lineages.donor_for(item.run):
                continuing[place] = read_state(folder).get("steps") or 0
    return Outlook(stopped, continuing)


def _stopped_again(out: OutputFolder, items: list[Planned], options: Options) -> dict[int, Result]:
    """Plays halving through on the finished rungs, up to the first that needs training."""
    untrained: list[Planned] = []

    def look_up(entrants: list[Planned]) -> list[Result]:
        records = []
        for item in entrants:
            stored = item.finished or (read_state(out.run(item.run.id)) if item.run else unreadable(item.entry))
            if not item.finished and stored["status"] != "invalid":
                untrained.append(item)
            records.append(make_record(out, replace(item.entry, stopped="halving has yet to decide."), stored))
        return records

    copies = [replace(item, entry=replace(item.entry, number=place)) for place, item in enumerate(items)]
    records = Halving(out, options, look_up, lambda _: None, lambda _: None, lambda: bool(untrained)).run(copies)
    return {place: record for place, record in enumerate(records) if copies[place].entry.stopped}
