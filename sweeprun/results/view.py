"""An output folder as it stands now: a record for each entry of its launches' manifests, from its run's state."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.results.collection import Results
from sweeprun.results.criterion import criterion_of_folder
from sweeprun.results.grouping import OF_THE_BODY, task_of, withdraw
from sweeprun.results.peers import with_sweep_warnings
from sweeprun.results.record import SCORED, SCORES, Result
from sweeprun.robot.origins import in_users_terms
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import Entry, Manifest, newest_entries, read_manifests
from sweeprun.store.outcomes import fields_of
from sweeprun.store.run_ids import lineage_of, recipe_of, steps_of
from sweeprun.store.run_state import DROPPED, FINAL, RunState, Standing, read_result, read_state
from sweeprun.store.terms import StoredSetup
from sweeprun.values import listed, plural

_PAUSED = "it waits at a rung for halving or the race to decide."


def make_record(out: OutputFolder, entry: Entry, state: RunState) -> Result:
    if (is_dropped := entry.name in out.dropped_names()) and state.status in ("pending", "interrupted"):
        state = RunState(status="stopped", reason=DROPPED, steps=state.steps)
    values, status, reason = fields_of(state, Standing), state.status, state.reason
    if status == "done" and entry.rung_id:
        why = DROPPED if is_dropped else entry.stopped
        status, reason = ("stopped", why) if why else ("pending", _PAUSED)
    if status == "invalid":
        reason = _naming_the_robot(entry, in_users_terms(reason or "", entry.origins))
    if status not in SCORED:
        values.update(dict.fromkeys(SCORES), metrics={k: v for k, v in state.metrics.items() if k in BODY_METRICS})
    values.update(
        robot=entry.robot,
        name=entry.name,
        run_id=entry.current_run_id,
        dir=None if entry.problem else os.path.join(out.runs, entry.current_run_id),
        status=status,
        reason=reason,
        warnings=[*entry.notices, *state.warnings],
        env=entry.settings.get("env"),
        seed=entry.seed,
        planned_steps=entry.planned_steps if entry.settings["steps"] else None,
        engine=state.engine or entry.engine,
        settings=entry.settings,
        tags=entry.tags,
        cached=state.cached or (entry.cached and status in FINAL),
        task=entry.setup.task,
        race=entry.race,
        combined=entry.combined,
    )
    if entry.fitness and entry.fitness["run_id"] == entry.current_run_id:
        values.update(fitness=entry.fitness["value"], fitness_reason=entry.fitness["reason"])
    return withdraw(Result(**values), "dropped") if is_dropped else Result(**values)


def _naming_the_robot(entry: Entry, reason: str) -> str:
    named = entry.problem or any(reason.startswith(label) for label in entry.origins.values())
    return reason if named else f"{entry.robot}: {reason}"


def unreadable(entry: Entry) -> RunState:
    return RunState(status="invalid", reason=entry.problem)


def currency(newest: Sequence[Entry]) -> Callable[[Entry], bool]:
    """Whether an entry is of what its name was last launched as: that body, and under its settings, that recipe."""

    def robot(entry: Entry) -> tuple[str, bool, str]:
        """These make another snapshot of the same file."""
        made = [entry.settings.get(name) for name in ("motors", *OF_THE_BODY)]
        return entry.identity, "command" in entry.settings, repr(made)

    bodies = {robot(entry): entry.digest for entry in newest}
    latest = {entry.identity: entry for entry in newest}
    recipes = {entry.key[:2]: recipe_of(entry.run_id) for entry in newest}

    def is_current(entry: Entry) -> bool:
        last, recipe = latest.get(entry.identity, entry), recipe_of(entry.run_id)
        is_edited = len({entry.main_hash, last.main_hash} - {None}) > 1 and entry.digest != last.digest
        is_the_body = bodies.get(robot(entry), entry.digest) == entry.digest and not is_edited
        return is_the_body and recipes.get(entry.key[:2], recipe) == recipe and not entry.is_replaced

    return is_current


def _each_run_once(entries: Iterable[Entry]) -> list[Entry]:
    """Other settings may have asked for the very same run. The newest counts, unless that was only a rung of it."""
    runs: dict[tuple[str, str, str | None], Entry] = {}
    for entry in entries:
        key = entry.name, entry.current_run_id if entry.stopped else entry.run_id, (entry.combined or {}).get("task")
        if not (entry.stopped and key in runs and not runs[key].stopped):
            runs[key] = entry
    return list(runs.values())


def _recover(out: OutputFolder, manifests: Sequence[Manifest]) -> tuple[list[Entry], str | None]:
    """Entries for the runs that a damaged manifest no longer lists, and what the user should be told."""
    damaged = [out.manifest(each.launch_id).name for each in manifests if each.is_damaged]
    if manifests and not damaged:
        return [], None
    listed_lineages = {lineage_of(entry.run_id) for each in manifests for entry in each.entries}
    found: dict[str, Entry] = {}
    # Of a lineage, the longest stands for all.
    for run_id in sorted(out.run_ids(), key=lambda run_id: (lineage_of(run_id), steps_of(run_id))):
        lineage, steps = lineage_of(run_id), steps_of(run_id)
        state = None if lineage in listed_lineages else read_result(out.run(run_id))
        if state and state.name and state.settings and state.seed is not None:
            setup = StoredSetup(state.settings, task_of(state.settings))
            found[lineage] = Entry(state.name, state.name, lineage, state.seed, setup, steps, run_id)
    if not damaged and not found:
        return [], None
    what = f"Part of {listed(damaged)} in {out.launches} cannot be read" if damaged else f"{out.launches} is empty"
    return list(found.values()), (
        f"{what}, so robots may be missing here. {plural(len(found), 'run')} could be recovered from their own "
        "folders, without their tags. The same launch command lists them all again, and reuses what has finished."
    )


class FolderView:
    """Remembers finished runs, so that looking again costs only what is still open."""

    def __init__(
        self, out: OutputFolder, finished: Mapping[str, RunState] | None = None, *, warns: bool = True
    ) -> None:
        self.out, self._warns = out, warns
        self.damage: str | None = None  # what could not be read
        self.manifests: list[Manifest] = []
        self._finished = dict(finished or {})

    def read(self, *, everything: bool = False, launch: int | None = None) -> Results:
        """`launch` shows one launch alone, counted from 1, or from -1 for the last."""
        self.manifests = read_manifests(self.out)
        if launch is not None:
            self.manifests = [self._launch(launch)]
        entries = newest_entries(self.manifests)
        is_current = currency(entries)
        if everything:
            entries = [entry for manifest in self.manifests for entry in manifest.entries]
        entries = _each_run_once(entry for entry in entries if everything or is_current(entry))
        recovered, damage = _recover(self.out, self.manifests) if launch is None else ([], None)
        if damage and damage != self.damage and self._warns:
            logging.getLogger("sweeprun").warning(damage)
        entries, self.damage = entries + recovered, damage
        records = [make_record(self.out, entry, self._state_of(entry)) for entry in entries]
        records = [r if is_current(e) else withdraw(r, "replaced") for e, r in zip(entries, records, strict=True)]
        criterion = criterion_of_folder(self.manifests)
        return Results(map(criterion.scored, with_sweep_warnings(records)), criterion)

    def _launch(self, number: int) -> Manifest:
        launches = [manifest for manifest in self.manifests if manifest.entries]
        if not 0 < abs(number) <= len(launches):
            commands = "; ".join(
                f"{n}: {' '.join(each.header.command if each.header else ())}" for n, each in enumerate(launches, 1)
            )
            raise UsageError(f"there is no launch {number} in this folder. It has {commands or 'none'}")
        return launches[number - (number > 0)]

    def _state_of(self, entry: Entry) -> RunState:
        if entry.problem:
            return unreadable(entry)
        state = self._finished.get(run_id := entry.current_run_id) or read_state(self.out.run(run_id))
        if state.status in FINAL:
            self._finished[run_id] = state
        return state


def read_together(views: Sequence[FolderView], **how: Any) -> Results:
    """By the first one's ranking. A name that stands for different runs in two folders gets its folder's too."""
    every = [view.read(**how) for view in views]
    recipes: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
    for records in every if every[1:] else ():
        own: defaultdict[str, set[str]] = defaultdict(set)
        for record in records:
            own[record.name].add(recipe_of(record.run_id))
        for name, ids in own.items():
            recipes[name].add(frozenset(ids))
    joined = (
        record.but(name=f"{view.out.path.resolve().name}/{record.name}") if len(recipes[record.name]) > 1 else record
        for view, records in zip(views, every, strict=True)
        for record in records
    )
    return Results(map(every[0].criterion.scored, joined), every[0].criterion) if every[1:] else every[0]
