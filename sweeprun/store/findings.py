"""What the checks found about one robot on one task."""

from dataclasses import dataclass, field
from pathlib import Path

from sweeprun.store.atomic import read_sealed

STEADIER = "Try a smaller timestep, more joint armature or damping, or lower gears."


@dataclass
class Findings:
    reason: str | None = None  # why the robot is invalid
    warnings: list[str] = field(default_factory=list)
    controls: int | None = None
    observations: int | None = None
    mass: float | None = None
    control_step: float | None = None
    zero_action_return: float | None = None
    env_step_s: float | None = None


def read_findings(path: Path) -> Findings | None:
    content, intact = read_sealed(path)
    if not (content and intact):
        return None
    del content["sha256"]
    return Findings(**content)
