"""How a run's state and a launch's entry make a record."""

import os

from sweeprun.results.grouping import withdraw
from sweeprun.results.record import SCORED, SCORES, Result
from sweeprun.robot.origins import in_users_terms
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import Entry
from sweeprun.store.outcomes import field_names
from sweeprun.store.run_state import DROPPED, FINAL, RunState, Standing

_PAUSED = "it waits at a rung for halving or the race to decide."


def make_record(out: OutputFolder, entry: Entry, state: RunState) -> Result:
    if (is_dropped := entry.name in out.dropped_names()) and state.status in ("pending", "interrupted"):
        state = RunState(status="stopped", reason=DROPPED, steps=state.steps)
    values, status, reason = {name: getattr(state, name) for name in field_names(Standing)}, state.status, state.reason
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
