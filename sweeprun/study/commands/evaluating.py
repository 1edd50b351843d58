"""`eval`: trained policies are scored again, and nothing is trained."""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.jobs import Ended, Job
from sweeprun.machine.scratch import scratch_folder
from sweeprun.results import Result, Results
from sweeprun.results.collection import find_runs
from sweeprun.results.criterion import Criterion
from sweeprun.results.grouping import task_of
from sweeprun.results.ranking import rank
from sweeprun.results.record import SCORES, snapshot_of, why_no_policy
from sweeprun.results.stress import LADDERS, ladders_for
from sweeprun.results.table import write_table
from sweeprun.results.view import FolderView
from sweeprun.settings import Options, Settings
from sweeprun.settings.keywords import overridden, restored
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.store.atomic import write_files
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.locks import holding
from sweeprun.store.outcomes import Outcome
from sweeprun.store.run_state import read_result, write_result
from sweeprun.study import launcher
from sweeprun.study.execution.endings import EVALUATED
from sweeprun.task.user.reward.source import stored_at

_MODULE = "sweeprun.train.evaluate_job"
_STRESSED_ROBOTS, _STRESSED_EPISODES = 3, 3


class _Asked(NamedTuple):
    record: Result
    settings: Settings
    wants_loads: bool = False


def evaluate(
    names: str | Sequence[str] = (),
    *,
    out: Any = "runs",
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: Any = None,
    loads: bool = False,
    stress: bool = False,
    **options: Any,
) -> Results:
    """Scores the named robots' policies again, or all. The folder gains only the metrics that its runs lacked.

    With `loads` each record has what its joints and feet bore. With `stress` it has its scores under a ladder of
    each change of conditions, and without names only the best few robots are played.
    """
    sweep, names = Options(out=out, lease=False, **options), [names] if isinstance(names, str) else names
    view = FolderView(OutputFolder(sweep.out).open_existing())
    known = view.read()
    runs = _with_policies(known, names)
    # A training score says nothing of the new episodes.
    is_evaluated = all(known.criterion.fitness_on(record.settings).needs_evaluation() for record in runs)
    criterion = known.criterion.but(sweep.rank_by or (None if is_evaluated else "eval_mean"), sweep.allow)
    if stress:
        runs, episodes = (
            _to_stress(runs, known.criterion, len(names) or _STRESSED_ROBOTS),
            episodes or _STRESSED_EPISODES,
        )
    asked = {record.run_id: _Asked(record, _settings(record, env_kwargs, episodes), loads) for record in runs}
    outcomes = dict(zip(asked, _run_all(list(asked.values()), sweep), strict=True))
    # Under other kwargs, or from other episodes, its numbers are not those of the run.
    if not env_kwargs and episodes is None and sum(_fill_in(view.out.run(key), each) for key, each in outcomes.items()):
        write_table(FolderView(view.out))
    records = [_record(r, asked[r.run_id].settings, outcomes[r.run_id], bool(env_kwargs)) for r in runs]
    if stress:
        friction = min((each.friction for each in outcomes.values() if each.friction), default=None)
        ladders = ladders_for(records[0], {"friction": friction, **asked[runs[0].run_id].settings.env_kwargs})
        records = _stressed(records, [asked[record.run_id] for record in runs], ladders, criterion, sweep)
    return Results(map(criterion.scored, records), criterion)


def loads_of(records: Sequence[Result]) -> list[dict[str, Any] | None]:
    """For runs that have a policy."""
    asked = [_Asked(record, _settings(record, None, None), wants_loads=True) for record in records]
    return [outcome.loads for outcome in _run_all(asked, Options(lease=False))] if asked else []


def _to_stress(runs: list[Result], criterion: Criterion, robots: int) -> list[Result]:
    rankings = rank(runs, criterion)
    if len(rankings) > 1:
        raise UsageError("these runs are on several tasks. For --stress, name the robots of one, or their runs' ids.")
    chosen = [record for row in rankings[0].rows[:robots] for record in row.counted]
    if not LADDERS.keys() <= _settings(chosen[0], None, 1).task.kwargs.keys():
        raise UsageError(f"--stress needs march, walk, track or reach, and these runs are on {chosen[0].env}.")
    return chosen


def _stressed(
    records: list[Result], asked: list[_Asked], ladders: dict[str, list[float]], criterion: Criterion, sweep: Options
) -> list[Result]:
    def score(record: Result) -> float | None:
        return None if criterion.barring(record) else criterion.value(record)

    changes = [{"env_kwargs": {kind: value}} for kind, values in ladders.items() for value in values]
    every = [_Asked(each.record, overridden(each.settings, change)) for each in asked for change in changes]
    pairs = zip(every, _run_all(every, sweep), strict=True)
    played = (_record(each.record, each.settings, outcome, is_another_task=True) for each, outcome in pairs)
    stressed = []
    for record in records:
        own = {kind: [next(played) for _ in values] for kind, values in ladders.items()}
        scores = {kind: [score(each) for each in steps] for kind, steps in own.items()}
        hot = {kind: ["overheats" in each.flags for each in steps] for kind, steps in own.items()}
        stress = {"score": score(record), "ladders": ladders, "scores": scores, "overheats": hot}
        stressed.append(record.but(stress=stress))
    return stressed


def _with_policies(known: Results, names: Sequence[str]) -> list[Result]:
    runs = []
    for found in [find_runs(known, name) for name in names] or [list(known)]:
        if not (usable := [record for record in found if not why_no_policy(record)]):
            why = f"{found[0].name} has no policy: {why_no_policy(found[0])}" if found else "the folder is empty"
            raise SweeprunError(f"there is nothing to evaluate. {why}.")
        runs += usable
    return list({(record.name, record.run_id): record for record in runs}.values())


def _stored_job(record: Result) -> tuple[RunFolder, TrainingJob]:
    if snapshot_of(record) is None or record.dir is None:
        raise UsageError(f"{record.name} has no stored copy to use, as its status is {record.status}. Launch it first.")
    return (folder := RunFolder(Path(record.dir))), TrainingJob.read(folder)


def _settings(record: Result, env_kwargs: Mapping[str, Any] | None, episodes: Any) -> Settings:
    trained = restored(_stored_job(record)[1].settings)
    kwargs = {**trained.task.observing_as(trained.env_kwargs, env_kwargs or {}), **(env_kwargs or {})}
    count = (trained.eval_episodes or Settings.eval_episodes) if episodes is None else episodes
    settings = overridden(replace(trained, env_kwargs={}), {"env_kwargs": kwargs, "eval_episodes": count})
    if not settings.eval_episodes:
        raise UsageError("--episodes must be 1 or more.")
    return settings


def _job(key: int, asked: _Asked, scratch: Path) -> Job:
    (source, job), settings = _stored_job(asked.record), asked.settings
    folder, files = RunFolder(scratch / str(key)), parent_files(asked.record.dir)
    stored = [*source.robot.rglob("*"), *([source.path / stored_at(settings.reward)] if settings.reward else [])]
    files.update({str(path.relative_to(source.path)): path.read_bytes() for path in stored if path.is_file()})
    write_files(folder.path, files)
    replace(job, settings=asdict(settings), wants_loads=asked.wants_loads).write(folder, durable=False)
    inputs = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    module = settings.task.warmed_for(_MODULE)
    return Job(str(key), module, folder.path, folder.log, 1, None, settings.stall_timeout, inputs, (folder.job.name,))


def _run_all(asked: list[_Asked], options: Options) -> list[Outcome]:
    waiting, outcomes = list(enumerate(asked))[::-1], dict[int, Outcome]()
    with scratch_folder() as scratch, contextlib.closing(launcher.make_backend(options)) as backend:
        while len(outcomes) < len(asked):
            while waiting:
                module = waiting[-1][1].settings.task.warmed_for(_MODULE)
                if not backend.start(module, 1, lambda: _job(*waiting.pop(), scratch)):
                    break
            for event in backend.wait(0.5):
                if isinstance(event, Ended):
                    failure = Outcome(failed=f"its evaluation failed: {event.cause or event.how}.")
                    outcomes[int(event.key)] = Outcome.read(RunFolder(scratch / event.key).outcome) or failure
    return [outcomes[key] for key in range(len(asked))]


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
    changed: dict[str, Any] = {name: getattr(outcome, name) for name in (*EVALUATED, "loads")}
    if is_another_task:
        now = {name: value for name, value in settings.recorded.items() if name == "env_kwargs"}
        changed.update(settings={**record.settings, **now}, zero_action_return=None)
        changed.update(task=task_of(changed["settings"]), combined=None)
    if outcome.failed:
        changed.update(dict.fromkeys(SCORES), status="failed", reason=outcome.failed)
    return record.but(**changed)
