"""From what a training process left, or how it ended, to the run's state."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from sweeprun.flags import STEADIER
from sweeprun.machine.jobs import Ended
from sweeprun.results import Result
from sweeprun.store.findings import Findings
from sweeprun.store.outcomes import Measurements, Outcome
from sweeprun.store.run_ids import recipe_of
from sweeprun.store.run_state import RESUME_ADVICE, RunState, Status
from sweeprun.study.planning.runs import Run
from sweeprun.values import format_duration

CHECK_STALL_S = 120.0
_MAX_UNSTABLE_SHARE = 0.1
EVALUATED = ("eval_mean", "eval_std", "distance", "reward_parts", "metrics", "warnings", "flags")


@dataclass
class Played(Findings):
    """What a probe has in place of a check's."""

    outcome: Outcome = field(default_factory=Outcome)


def untrained(findings: Findings) -> RunState:
    """A probe has only its evaluation, which stands for the scores of training too."""
    if isinstance(findings, Played):
        score = findings.outcome.eval_mean
        return findings.outcome.as_kind(RunState, status="done", eprewmean=score, recent_return=score)
    return with_findings(RunState(status="pending"), findings)


def judge(run: Run, outcome: Outcome, findings: Findings) -> RunState:
    state = with_findings(outcome.as_kind(RunState, status="done"), findings)
    unstable, episodes = state.unstable_steps or 0, state.episodes or 0
    if outcome.failed:
        return replace(state, status="failed", reason=outcome.failed)
    if outcome.diverged:
        return replace(state, status="diverged", reason=outcome.diverged)
    if unstable > _MAX_UNSTABLE_SHARE * episodes:
        reason = f"the physics blew up in {unstable:,} of its {episodes:,} training episodes. {STEADIER}"
        return replace(state, status="diverged", reason=reason, eprewmean=None)
    state = state.warned(run.setup.settings.trainer.score_cautions(state))
    return replace(state, eval_episodes=run.setup.settings.eval_episodes)


def with_findings(state: RunState, findings: Findings) -> RunState:
    found = Measurements(warnings=findings.warnings, flags=findings.flags).warned_by(state)
    state = replace(state, warnings=found.warnings, flags=found.flags, metrics=findings.metrics | state.metrics)
    return replace(state, zero_action_return=findings.zero_action_return, control_step=findings.control_step)


def refusal(findings: Findings, skipping: Collection[str]) -> RunState | None:
    """Why a robot that has been checked is not trained."""
    if findings.failed:
        return RunState(status="failed", reason=findings.failed)
    reason = findings.reason
    if not reason and (flags := [flag for flag in findings.flags if flag in skipping]):
        reason = f"its check flagged it {' and '.join(flags)}, so --skip-flagged left it out. See its warnings."
    return with_findings(RunState(status="invalid", reason=reason), findings) if reason else None


def why_no_parent(parent: Result) -> str | None:
    start = f"it was to start from {parent.name}'s run {parent.run_id}, but"
    if parent.cleaned:
        return f"{start} `sweeprun clean` removed that policy. Delete that run's folder, and it is trained again."
    return None if parent.status == "done" else f"{start} that is {parent.status}: {parent.reason}"


def failure(run: Run, ended: Ended, tries: int, *, in_check: bool = False) -> tuple[Status, str]:
    settings, after = run.setup.settings, f" on each of {tries} tries" * (tries > 1)
    limit, hanging = format_duration(settings.timeout or 0), "It may hang MuJoCo or the env."
    match ended.how:
        case "stopped":
            return "interrupted", f"the sweep was stopped. {RESUME_ADVICE}"
        case "timeout" if in_check:
            return "timeout", f"loading and checking it took over {limit}. {hanging}"
        case "timeout":
            return "timeout", f"it ran for over {limit}. {settings.trainer.timeout_advice}"
        case "stalled" if in_check:
            silence = format_duration(CHECK_STALL_S)
            return "timeout", f"loading and checking it made no progress for {silence}. {hanging}"
        case "stalled":
            silence = format_duration(settings.stall_timeout)
            return "timeout", f"it made no progress for {silence}{after}. If it is only slow, raise --stall-timeout."
    usual = "its process was lost again and again" if ended.how == "lost" else "ended early, by SIGTERM or an exit call"
    stage, cause = "while it was loaded and checked: " * in_check, ended.cause or usual
    advice = "Run fewer at once with --jobs." if "memory ran out" in cause else "`sweeprun logs` shows more."
    return "failed", f"{stage}{cause}{after}. {advice}"


def failure_signature(reason: str, name: str, run_id: str) -> str:
    """A reason without what only tells which run it was: equal for failures that have one cause."""
    recipe = re.escape(recipe_of(run_id))
    return re.sub(rf"\S*(?:{recipe}|/checks/)\S*|(?<![^\W_]){re.escape(name)}(?=\.\w|[^\w\s]|$)|\d+", "", reason)


class Breaker:
    """Gives up when the first runs all fail in one way: then the fault is the set-up's, not the robots'."""

    def __init__(self, after: int | None) -> None:
        self._after = after
        self._causes: list[str] = []
        self._robots: set[str] = set()
        self.checks_work = False  # once one has, a check that crashes is down to its robot

    def trips_on(self, run: Run, state: RunState, waiting: Iterable[Run], *, in_check: bool) -> bool:
        if state.status == "done":
            self.disarm()
        if self._after is None or state.status != "failed" or (in_check and self.checks_work):
            return False
        self._causes.append(failure_signature(state.reason or "", run.name, run.id))
        self._robots.add(recipe := recipe_of(run.id))
        if self._causes[-1] != self._causes[0]:
            self.disarm()
        elif len(self._causes) >= self._after:
            # The seeds of one bad robot say nothing about the other robots.
            return len(self._robots) > 1 or all(recipe_of(other.id) == recipe for other in waiting)
        return False

    def disarm(self) -> None:
        self._after = None
