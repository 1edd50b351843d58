"""Score many MuJoCo robots: one PPO policy per robot, one pinned core per policy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.task.registry import register_tasks
from sweeprun.version import __version__

if TYPE_CHECKING:
    from sweeprun.results import RankedRobot, Result, Results, SweepStopped, Verdict
    from sweeprun.robot.source import Robot
    from sweeprun.study.api import Sweep, carry_on, compare, launch, read_results
    from sweeprun.study.commands.evaluating import evaluate
    from sweeprun.study.search.running import evolve, search

__all__ = [
    "RankedRobot",
    "Result",
    "Results",
    "Robot",
    "Sweep",
    "SweepStopped",
    "SweeprunError",
    "UsageError",
    "Verdict",
    "__version__",
    "carry_on",
    "compare",
    "evaluate",
    "evolve",
    "launch",
    "read_results",
    "search",
]

# Imported on first use, so that `sweeprun --help` and each job's process start quickly.
_HOMES = {
    **dict.fromkeys(("RankedRobot", "Result", "Results", "SweepStopped", "Verdict"), "sweeprun.results"),
    **dict.fromkeys(("Sweep", "carry_on", "compare", "launch", "read_results"), "sweeprun.study.api"),
    "evaluate": "sweeprun.study.commands.evaluating",
    **dict.fromkeys(("evolve", "search"), "sweeprun.study.search.running"),
    "Robot": "sweeprun.robot.source",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sweeprun' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


register_tasks()
