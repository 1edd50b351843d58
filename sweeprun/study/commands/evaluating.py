"""`eval`: trained policies are scored again, and nothing is trained."""

import contextlib
import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.jobs import Backend, Ended, Job
from sweeprun.machine.scratch import scratch_folder
from sweeprun.results import Result, Results
from sweeprun.results.collection import find_runs
from sweeprun.results.criterion import Criterion
from sweeprun.results.grouping import task_of
from sweeprun.results.ranking import rank
from sweeprun.results.record import SCORES, snapshot_of, why_no_policy
from sweeprun.results.stress import LADDERS, keep_stress, ladders_for
from sweeprun.results.table import write_table
from sweeprun.results.view import FolderView
from sweeprun.settings import Options, Settings
from sweeprun.settings.keywords import restored
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.store.atomic import write_files
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import EvaluationFolder, OutputFolder, RunFolder
from sweeprun.store.locks import holding
from sweeprun.store.outcomes import Outcome
from sweeprun.store.run_state import read_result, write_result
from sweeprun.study import launcher
from sweeprun.study.execution.endings import EVALUATED
from sweeprun.study.execution.work import evaluating_module
from sweeprun.task.user.reward.source import stored_at

_STRESSED_ROBOTS, _STRESSED_EPISODES = 3, 3


class _Play:
    """One evaluation of a run's policy, with these changes to its task."""

    def __init__(self, record: Result, changes: Mapping[str, Any], episodes: Any, *, wants_loads: bool = False) -> None:
        if snapshot_of(record) is None or record.dir is None:
            raise UsageError(f"{record.name} has no stored copy to use, as it is {record.status}. Launch it first.")
        self.source, self._changes = RunFolder(Path(record.dir)), changes
        job = TrainingJob.read(self.source)
        trained = restored(job.settings)
        kwargs = {**trained.task.observing_as(trained.env_kwargs, changes), **changes}
        count = (trained.eval_episodes or Settings.eval_episodes) if episodes is None else episodes
        self.settings = replace(trained, env_kwargs=kwargs, eval_episodes=count)
        if not self.settings.eval_episodes:
            raise UsageError("--episodes must be 1 or more.")
        # These are the very episodes of the run's own evaluation, so all else is known already.
        only_loads = wants_loads and not changes and episodes is None and "rms_torque" in record.metrics
        self._job = replace(job, settings=asdict(self.settings), wants_loads=wants_loads, is_checked=only_loads)
        self.module, self.outcome = evaluating_module(trained), Outcome()

    def prepare(self, folder: EvaluationFolder, plays: Sequence["_Play"]) -> Job:
        source, reward, files = self.source, self.settings.reward, parent_files(str(self.source.path))
        stored = [*source.robot.rglob("*"), *([source.path / stored_at(reward)] if reward else [])]
        files |= {str(path.relative_to(source.path)): path.read_bytes() for path in stored if path.is_file()}
        write_files(folder.path, files)
        variants = [None if play is self else play.settings.env_kwargs for play in plays]
        replace(self._job, variants=variants).write(folder, durable=False)
        inputs = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        limits = None, self.settings.stall_timeout
        return Job(folder.path.name, self.module, folder.path, folder.log, 1, *limits, inputs, (folder.job.name,))

    def shown_in(self, record: Result) -> Result:
        names = ("loads",) if self._job.is_checked else (*EVALUATED, "loads")
        changed: dict[str, Any] = {name: getattr(self.outcome, name) for name in names}
        if self._changes:
            settings = {**record.settings, "env_kwargs": self.settings.recorded["env_kwargs"]}
            changed.update(settings=settings, task=task_of(settings), zero_action_return=None, combined=None)
        if self.outcome.failed:
            changed.update(dict.fromkeys(SCORES), status="failed", reason=self.outcome.failed)
        return record.but(**changed)

    def fill_in(self) -> bool:
        """Whether that gave its run any metric that it lacked. One that a launch is working on is left alone."""
        with holding(self.source.lock) as is_ours:
            state = read_result(self.source) if is_ours and not self.outcome.failed else None
            if state is None or self.outcome.metrics.keys() <= state.metrics.keys():
                return False
            # Its distance is that of its own evaluation, which may have had other episodes.
            metrics = {**self.outcome.metrics, **({"distance": state.distance} if state.distance is not None else {})}
            write_result(self.source, replace(state.warned_by(self.outcome), metrics=metrics | state.metrics))
            return True


def _play_all(groups: Mapping[_Play, Sequence[_Play]], backend: Backend) -> None:
    """Each group's plays share its key's checks and policy, and so a process, unless there are cores to spare."""
    shares = math.ceil(backend.capacity().slots() / len(groups)) or 1
    jobs = [(base, plays[at::shares]) for base, plays in groups.items() for at in range(min(shares, len(plays)))]
    waiting, left = list(range(len(jobs)))[::-1], len(jobs)

    def claim() -> Job:
        base, plays = jobs[waiting[-1]]
        return base.prepare(EvaluationFolder(scratch / str(waiting.pop())), plays)

    with scratch_folder() as scratch:
        while left:
            while waiting and backend.start(jobs[waiting[-1]][0].module, 1, claim):
                pass
            for event in backend.wait(0.5):
                if isinstance(event, Ended):
                    folder, left = EvaluationFolder(scratch / event.key), left - 1
                    failure = Outcome(failed=f"its evaluation failed: {event.cause or event.how}.")
                    for nth, play in enumerate(jobs[int(event.key)][1]):
                        play.outcome = Outcome.read(folder.outcome_of(nth)) or Outcome.read(folder.outcome) or failure


def evaluate(
    names: str | Sequence[str] = (),
    *,
    out: Any = "runs",
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: Any = None,
    loads: bool = False,
    stress: bool = False,
    best_seeds: bool = False,
    **options: Any,
) -> Results:
    """Scores the named robots' policies again, or all. The folder gains the metrics that its runs lacked.

    With `loads` each record has what its joints and feet bore. With `stress` it has its scores under a ladder of
    each change of conditions, and without names only the best few robots are played. Those scores are kept for the
    report, unless `env_kwargs` changed the task. With `best_seeds` only each robot's best run is played.
    """
    sweep, names = Options(out=out, lease=False, **options), [names] if isinstance(names, str) else names
    view = FolderView(OutputFolder(sweep.out).open_existing())
    known = view.read()
    runs = _with_policies(known, names)
    # A training score says nothing of the new episodes.
    is_evaluated = all(known.criterion.fitness_on(record.settings).needs_evaluation() for record in runs)
    criterion = known.criterion.but(sweep.rank_by or (None if is_evaluated else "eval_mean"), sweep.allow)
    changes = env_kwargs or {}
    if best_seeds:
        runs = [row.shown for ranking in rank(runs, known.criterion) for row in ranking.rows]
    if stress:
        runs = _to_stress(runs, known.criterion, len(names) or _STRESSED_ROBOTS)
        episodes = episodes or _STRESSED_EPISODES
    plays = {record.run_id: _Play(record, changes, episodes, wants_loads=loads) for record in runs}
    with contextlib.closing(launcher.make_backend(sweep)) as backend:
        _play_all({play: [play] for play in plays.values()}, backend)
        records = [plays[record.run_id].shown_in(record) for record in runs]
        if stress:
            friction = min((play.outcome.friction for play in plays.values() if play.outcome.friction), default=None)
            ladders = ladders_for(records[0], {"friction": friction, **plays[runs[0].run_id].settings.env_kwargs})
            rungs = [{**changes, kind: value} for kind, values in ladders.items() for value in values]
            harder = {plays[run.run_id]: [_Play(run, rung, episodes) for rung in rungs] for run in runs}
            _play_all(harder, backend)
            records = [_stressed(record, harder[plays[record.run_id]], ladders, criterion) for record in records]
    if stress and not changes:
        keep_stress(records)
    # Under other kwargs, or from other episodes, its numbers are not those of the run.
    if not changes and episodes is None and sum(play.fill_in() for play in plays.values()):
        write_table(FolderView(view.out))
    return Results(map(criterion.scored, records), criterion)


def loads_of(records: Sequence[Result]) -> list[dict[str, Any] | None]:
    """For runs that have a policy."""
    if plays := [_Play(record, {}, None, wants_loads=True) for record in records]:
        with contextlib.closing(launcher.make_backend(Options(lease=False))) as backend:
            _play_all({play: [play] for play in plays}, backend)
    return [play.outcome.loads for play in plays]


def _with_policies(known: Results, names: Sequence[str]) -> list[Result]:
    runs = []
    for found in [find_runs(known, name) for name in names] or [list(known)]:
        if not (usable := [record for record in found if not why_no_policy(record)]):
            why = f"{found[0].name} has no policy: {why_no_policy(found[0])}" if found else "the folder is empty"
            raise SweeprunError(f"there is nothing to evaluate. {why}.")
        runs += usable
    return list({(record.name, record.run_id): record for record in runs}.values())


def _to_stress(runs: list[Result], criterion: Criterion, robots: int) -> list[Result]:
    rankings = rank(runs, criterion)
    if len(rankings) > 1:
        raise UsageError("these runs are on several tasks. For --stress, name the robots of one, or their runs' ids.")
    chosen = [record for row in rankings[0].rows[:robots] for record in row.counted]
    if not LADDERS.keys() <= _Play(chosen[0], {}, 1).settings.task.kwargs.keys():
        raise UsageError(
            f"--stress needs a task that takes a payload, as march does, and these runs are on {chosen[0].env}."
        )
    return chosen


def _stressed(record: Result, plays: list[_Play], ladders: dict[str, list[float]], criterion: Criterion) -> Result:
    def score(record: Result) -> float | None:
        return None if criterion.barring(record) else criterion.value(record)

    played = (play.shown_in(record) for play in plays)
    own = {kind: [next(played) for _ in values] for kind, values in ladders.items()}
    scores = {kind: [score(each) for each in steps] for kind, steps in own.items()}
    hot = {kind: ["overheats" in each.flags for each in steps] for kind, steps in own.items()}
    terms = {"measure": criterion.fitness_for(record).text, "episodes": plays[0].settings.eval_episodes}
    return record.but(stress={**terms, "score": score(record), "ladders": ladders, "scores": scores, "overheats": hot})
