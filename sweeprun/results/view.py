"""An output folder as it stands now: every launch's manifest, merged."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

from sweeprun.results.assembly import make_record, unreadable
from sweeprun.results.collection import Results
from sweeprun.results.criterion import criterion_of_folder
from sweeprun.results.record import Result
from sweeprun.results.recovery import recover
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import Manifest, newest_entries, read_manifests
from sweeprun.store.run_state import FINAL, RunState, read_state


class FolderView:
    """Remembers finished runs, so that looking again costs only what is still open."""

    def __init__(
        self, out: OutputFolder, finished: Mapping[str, RunState] | None = None, *, warns: bool = True
    ) -> None:
        self.out, self._warns = out, warns
        self.damage: str | None = None  # what could not be read
        self.manifests: list[Manifest] = []
        self._finished = dict(finished or {})

    def read(self, *, everything: bool = False) -> Results:
        self.manifests = read_manifests(self.out)
        entries = newest_entries(self.manifests)
        if everything:
            every = [entry for manifest in self.manifests for entry in manifest.entries]
            entries = list({(entry.key, entry.current_run_id): entry for entry in every}.values())
        recovered, damage = recover(self.out, self.manifests)
        if damage and damage != self.damage and self._warns:
            logging.getLogger("sweeprun").warning(damage)
        entries, self.damage = entries + recovered, damage
        records = [
            make_record(self.out, entry, unreadable(entry) if entry.problem else self._state(entry.current_run_id))
            for entry in entries
        ]
        criterion = criterion_of_folder(self.manifests)
        return Results(map(criterion.scored, with_sweep_warnings(records)), criterion)

    def _state(self, run_id: str) -> RunState:
        state = self._finished.get(run_id) or read_state(self.out.run(run_id))
        if state.status in FINAL:
            self._finished[run_id] = state
        return state


class ControlSteps:
    """Robots with different timesteps may not get the same control step, which tilts a comparison."""

    def __init__(self) -> None:
        self._seen: defaultdict[str | None, set[float]] = defaultdict(set)

    def see(self, record: Result) -> None:
        if record.control_step and record.status != "invalid":
            self._seen[record.task].add(round(record.control_step, 9))

    def warn(self, record: Result) -> Result:
        steps = self._seen[record.task] if record.control_step and record.status != "invalid" else ()
        return record.but(warnings=[*record.warnings, control_step_warning(steps)]) if len(steps) > 1 else record


def control_step_warning(steps: Iterable[float]) -> str:
    shortest, *_, longest = sorted(steps)
    return (
        f"The control step differs between the robots, from {shortest:g} s to {longest:g} s, "
        "so they do not face quite the same task. Give them one timestep."
    )


def with_sweep_warnings(records: list[Result]) -> list[Result]:
    steps = ControlSteps()
    for record in records:
        steps.see(record)
    return [steps.warn(record) for record in records]
