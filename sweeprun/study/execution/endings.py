"""From what a training process left, or how it ended, to the run's state."""

from collections.abc import Collection
from dataclasses import replace

from sweeprun.flags import STEADIER
from sweeprun.machine.jobs import Ended
from sweeprun.store.findings import Findings
from sweeprun.store.outcomes import Measurements, Outcome
from sweeprun.store.run_state import RESUME_ADVICE, RunState
from sweeprun.study.planning.runs import Run
from sweeprun.values import format_duration

_MAX_UNSTABLE_SHARE = 0.1
_EVALUATION = ("eval_mean", "eval_std", "distance", "reward_parts", "metrics", "eval_episodes", "warnings", "flags")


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
    state = state.warned(run.settings.trainer.score_cautions(state))
    return replace(state, eval_episodes=run.settings.eval_episodes)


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


def why_no_parent(parent: RunState, run: Run) -> str | None:
    assert run.parent is not None
    start = f"it was to start from {run.parent.name}'s run {run.parent.id}, but"
    if parent.cleaned:
        return f"{start} `sweeprun clean` removed that policy. Delete that run's folder, and it is trained again."
    return None if parent.status == "done" else f"{start} that is {parent.status}: {parent.reason}"


def evaluated_again(earlier: RunState, judged: RunState) -> RunState:
    """The training that `earlier` describes, with a new evaluation."""
    return replace(earlier, cached=True, **{name: getattr(judged, name) for name in _EVALUATION})


def failure(run: Run, ended: Ended, tries: int, *, silent_check_s: float | None = None) -> RunState:
    """`silent_check_s` is given for a check: how long that may go without progress."""
    checking, limit = silent_check_s is not None, run.settings.timeout
    after = f" on each of {tries} tries" if tries > 1 else ""
    if ended.how == "stopped":
        return RunState(status="interrupted", reason=f"the sweep was stopped. {RESUME_ADVICE}")
    if ended.how == "timeout" and checking:
        reason = f"loading and checking it took over {format_duration(limit or 0)}. It may hang MuJoCo or the env."
        return RunState(status="timeout", reason=reason)
    if ended.how == "stalled" and silent_check_s:
        reason = f"loading and checking it made no progress for {format_duration(silent_check_s)}."
        return RunState(status="timeout", reason=f"{reason} It may hang MuJoCo or the env.")
    if ended.how == "timeout":
        reason = f"it ran for over {format_duration(limit or 0)}. {run.settings.trainer.timeout_advice}"
        return RunState(status="timeout", reason=reason)
    if ended.how == "stalled":
        silence = format_duration(run.settings.stall_timeout)
        reason = f"it made no progress for {silence}{after}. If it is only slow, raise --stall-timeout."
        return RunState(status="timeout", reason=reason)
    cause = ended.cause or (
        "its process was lost again and again" if ended.how == "lost" else "ended early, by SIGTERM or an exit call"
    )
    stage = "while it was loaded and checked: " if checking else ""
    advice = "Run fewer at once with --jobs." if "memory ran out" in cause else "`sweeprun logs` shows more."
    return RunState(status="failed", reason=f"{stage}{cause}{after}. {advice}")
