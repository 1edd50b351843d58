"""What the checks found about one robot on one task."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sweeprun.flags import Caution, with_cautions
from sweeprun.store.atomic import read_sealed, write_sealed

BODY_METRICS = ("mass", "volume", "length")
GAIT_METRICS = ("speed", "heading_error", "tilt", "stride_hz", "foot_slip", "vibration")
LOAD_METRICS = ("peak_torque", "rms_torque", "saturation", "thermal_load", "electrical_energy")


@dataclass
class Findings:
    reason: str | None = None  # why the robot is invalid
    failed: str | None = None  # why the check could not be made, through no fault of the robot's. It is never kept
    warnings: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=dict)  # what the task worked out from the model
    mirror: str | None = None  # whether it has one, or why not
    draft: str | None = None  # the cheaper physics that it may learn on
    controls: int | None = None
    observations: int | None = None
    mass: float | None = None
    volume: float | None = None
    length: float | None = None
    control_step: float | None = None
    zero_action_return: float | None = None
    env_step_s: float | None = None
    read_files: dict[str, str] = field(default_factory=dict)  # that the env read, beyond those in the check's key

    @property
    def metrics(self) -> dict[str, float | None]:
        return {name: value for name in BODY_METRICS if (value := getattr(self, name)) is not None}

    def warn(self, cautions: Iterable[Caution]) -> None:
        self.warnings, self.flags = with_cautions(self.warnings, self.flags, cautions)


def write_findings(path: Path, findings: Findings, *, durable: bool) -> None:
    write_sealed(path, asdict(findings), durable=durable)


def read_findings(path: Path) -> Findings | None:
    content, intact = read_sealed(path)
    if not (content and intact):
        return None
    del content["sha256"]
    return Findings(**content)
