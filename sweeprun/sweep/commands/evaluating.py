"""`eval`: trained policies are scored again, and nothing is trained."""

import contextlib
import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.jobs import Ended, Job
from sweeprun.results import Result, Results
from sweeprun.results.grouping import task_of
from sweeprun.results.lookup import find_runs
from sweeprun.results.record import SCORES, why_no_policy
from sweeprun.results.table import write_table
from sweeprun.results.view import FolderView
from sweeprun.settings import Options, Settings, overridden
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.settings.stored import as_trained
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.locks import holding
from sweeprun.store.outcomes import Outcome
from sweeprun.store.run_state import read_result, write_result
from sweeprun.sweep.execution.backends import make_backend
from sweeprun.sweep.planning.stored import stored_job
from sweeprun.task.user.reward.source import stored_at

_MODULE = "sweeprun.train.evaluate_job"
_EVALUATED = ("eval_mean", "eval_std", "distance", "reward_parts", "metrics")


def evaluate(
    names: str | Sequence[str] = (),
    *,
    out: Any = "runs",
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: Any = None,
    **options: Any,
) -> Results:
    """Scores the named robots' policies again, or all. The folder gains only the metrics that its runs lacked."""
    sweep = Options(out=out, lease=False, **options)
    view = FolderView(OutputFolder(sweep.out).open_existing())
    known = view.read()
    runs = _with_policies(known, [names] if isinstance(names, str) else names)
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as scratch:
        every = {record.run_id: _settings(record, env_kwargs, episodes) for record in runs}
        jobs = [_job(record, every[record.run_id], Path(scratch)) for record in {r.run_id: r for r in runs}.values()]
        outcomes = _run_all(jobs, sweep)
    # Under other kwargs, or another revision of its task, its numbers are not those of the run.
    same = {r.run_id for r in runs if not env_kwargs and r.settings.get("revision", 0) == every[r.run_id].task.revision}
    if sum(_fill_in(view.out.run(run_id), outcomes[run_id]) for run_id in same):
        write_table(FolderView(view.out))
    records = [
        _record(record, every[record.run_id], outcomes[record.run_id], record.run_id not in same) for record in runs
    ]
    # A training score says nothing of the new episodes.
    is_evaluated = all(known.criterion.on_task(record.settings).fitness.needs_evaluation for record in records)
    criterion = known.criterion.but(sweep.rank_by or (None if is_evaluated else "eval_mean"), sweep.allow)
    return Results(map(criterion.scored, records), criterion)


def _with_policies(known: Results, names: Sequence[str]) -> list[Result]:
    runs = []
    for found in [find_runs(known, name, None) for name in names] or [list(known)]:
        if not (usable := [record for record in found if not why_no_policy(record)]):
            why = f"{found[0].name} has no policy: {why_no_policy(found[0])}" if found else "the folder is empty"
            raise SweeprunError(f"there is nothing to evaluate. {why}.")
        runs += usable
    return list({(record.name, record.run_id): record for record in runs}.values())


def _settings(record: Result, env_kwargs: Mapping[str, Any] | None, episodes: Any) -> Settings:
    trained = as_trained(stored_job(record)[1], record.settings)
    kwargs = {**trained.task.observing_as(trained.env_kwargs, env_kwargs or {}), **(env_kwargs or {})}
    count = (trained.eval_episodes or Settings.eval_episodes) if episodes is None else episodes
    settings = overridden(replace(trained, env_kwargs={}), {"env_kwargs": kwargs, "eval_episodes": count})
    if not settings.eval_episodes:
        raise UsageError("--episodes must be 1 or more.")
    return settings


def _job(record: Result, settings: Settings, scratch: Path) -> Job:
    source, job = stored_job(record)
    folder, files = RunFolder(scratch / record.run_id), parent_files(record.dir)
    stored = [*source.robot.rglob("*"), *([source.path / stored_at(settings.reward)] if settings.reward else [])]
    files.update({str(path.relative_to(source.path)): path.read_bytes() for path in stored if path.is_file()})
    for name, data in files.items():
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.path / name).write_bytes(data)
    replace(job, settings=asdict(settings)).write(folder, durable=False)
    inputs = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    module = settings.task.warmed_for(_MODULE)
    return Job(
        record.run_id, module, folder.path, folder.log, 1, None, settings.stall_timeout, inputs, (folder.job.name,)
    )


def _run_all(jobs: list[Job], options: Options) -> dict[str, Outcome]:
    waiting, folders, outcomes = jobs[::-1], {job.key: RunFolder(job.folder) for job in jobs}, dict[str, Outcome]()
    with contextlib.closing(make_backend(options)) as backend:
        while len(outcomes) < len(jobs):
            while waiting and backend.start(waiting[-1].module, 1, waiting.pop):
                pass
            for event in backend.wait(0.5):
                if isinstance(event, Ended):
                    failure = Outcome(failed=f"its evaluation failed: {event.cause or event.how}.")
                    outcomes[event.key] = Outcome.read(folders[event.key].outcome) or failure
    return outcomes


def _fill_in(folder: RunFolder, outcome: Outcome) -> bool:
    """Whether it added anything. A run that a launch is working on is left alone."""
    with holding(folder.lock) as is_ours:
        state = read_result(folder) if is_ours and not outcome.failed else None
        if state is None or outcome.metrics.keys() <= state.metrics.keys():
            return False
        # Its distance is that of its own evaluation, which may have had other episodes.
        metrics = {**outcome.metrics, **({"distance": state.distance} if state.distance is not None else {})}
        write_result(folder, replace(state.warned_by(outcome), metrics=metrics | state.metrics))
        return True


def _record(record: Result, settings: Settings, outcome: Outcome, is_another_task: bool) -> Result:
    changed: dict[str, Any] = {name: getattr(outcome, name) for name in (*_EVALUATED, "warnings", "flags")}
    if is_another_task:
        now = {name: value for name, value in settings.recorded.items() if name in ("env_kwargs", "revision")}
        changed.update(settings={**record.settings, **now}, zero_action_return=None)
        changed.update(task=task_of(changed["settings"]), combined=None)
    if outcome.failed:
        changed.update(dict.fromkeys(SCORES), status="failed", reason=outcome.failed)
    return record.but(**changed)
