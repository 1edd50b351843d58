"""From what a training process left, or how it ended, to the run's stored result."""

from typing import Any

from sweeprun.machine.jobs import Ended
from sweeprun.store.findings import STEADIER, Findings
from sweeprun.store.records import RESUME_ADVICE, Stored
from sweeprun.sweep.runs import Run
from sweeprun.values import format_duration, plural

_MAX_UNSTABLE_SHARE = 0.1
_EVALUATION = ("eval_mean", "eval_std", "distance", "reward_parts", "eval_episodes", "warnings")


def judge(run: Run, outcome: dict[str, Any], findings: Findings) -> Stored:
    stored = with_findings(outcome, findings)
    unstable, episodes = stored.get("unstable_steps") or 0, stored.get("episodes") or 0
    for status in ("failed", "diverged"):
        if status in stored:
            reason = stored.pop(status)
            return {**stored, "status": status, "reason": reason}
    if unstable > _MAX_UNSTABLE_SHARE * episodes:
        reason = f"the physics blew up in {unstable:,} of its {episodes:,} training episodes. {STEADIER}"
        return {**stored, "status": "diverged", "reason": reason, "eprewmean": None}
    if not run.settings.command:
        stored["warnings"] += _score_warnings(run, stored)
    return {**stored, "status": "done", "reason": None, "eval_episodes": run.settings.eval_episodes}


def with_findings(stored: Stored, findings: Findings) -> Stored:
    return {
        **stored,
        "warnings": list(dict.fromkeys([*findings.warnings, *stored.get("warnings", ())])),
        "zero_action_return": findings.zero_action_return,
        "control_step": findings.control_step,
    }


def _score_warnings(run: Run, stored: Stored) -> list[str]:
    score, idle, window = (
        stored["eprewmean"],
        stored["zero_action_return"],
        run.settings.hyper.stats_window_size,
    )
    warnings = []
    if stored["unstable_steps"]:
        times = plural(stored["unstable_steps"], "time")
        warnings.append(f"The physics blew up {times} in training, which ended those episodes. {STEADIER}")
    if score is None:
        return [*warnings, "No episode finished, so there is no score. Raise --steps."]
    # These two hold no figures, so that a table can say them once for all the robots that they concern.
    if idle is not None and score <= idle:
        warnings.append("The score is no better than zero_action_return: doing nothing would do as well.")
    if stored["episodes"] < window:
        warnings.append(
            f"Fewer than {window} episodes finished, so eprewmean still includes the untrained policy. "
            "Raise --steps, or see recent_return and eval_mean."
        )
    return warnings


def evaluated_again(earlier: Stored, judged: Stored) -> Stored:
    """The training that `earlier` describes, with a new evaluation."""
    return {**earlier, **{name: judged.get(name) for name in _EVALUATION}}


def failure(run: Run, ended: Ended, tries: int, *, checking: bool = False, limit: float | None = None) -> Stored:
    after = f" on each of {tries} tries" if tries > 1 else ""
    if ended.how == "stopped":
        return {"status": "interrupted", "reason": f"the sweep was stopped. {RESUME_ADVICE}"}
    if ended.how == "timeout" and checking:
        reason = f"loading and checking it took over {format_duration(limit or 0)}. It may hang MuJoCo or the env."
        return {"status": "timeout", "reason": reason}
    if ended.how == "timeout":
        advice = "Raise --timeout." if run.settings.command else "Launch it again to continue from its checkpoint."
        return {"status": "timeout", "reason": f"it ran for over {format_duration(limit or 0)}. {advice}"}
    if ended.how == "stalled":
        silence = format_duration(run.settings.stall_timeout)
        reason = f"it made no progress for {silence}{after}. If it is only slow, raise --stall-timeout."
        return {"status": "timeout", "reason": reason}
    cause = ended.cause or (
        "its process was lost again and again" if ended.how == "lost" else "ended early, by SIGTERM or an exit call"
    )
    stage = "while it was loaded and checked: " if checking else ""
    advice = "Run fewer at once with --jobs." if "memory ran out" in cause else "`sweeprun logs` shows more."
    return {"status": "failed", "reason": f"{stage}{cause}{after}. {advice}"}
