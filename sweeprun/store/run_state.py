"""Where a run stands: result.json once it has ended, and until then what its other files tell."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

from sweeprun.store.atomic import read_sealed, write_sealed
from sweeprun.store.layout import FORMAT, RunFolder, refuse_newer_format
from sweeprun.store.locks import is_locked
from sweeprun.store.migrate.files import upgrade_result
from sweeprun.store.outcomes import Figures, Measurements

Status = Literal["pending", "running", "done", "stopped", "invalid", "diverged", "failed", "timeout", "interrupted"]
# Trying these again would only give the same.
FINAL = ("done", "diverged")
RESUME_ADVICE = "Run the same command again to continue."
DROPPED = "`sweeprun stop` dropped it. To take it back, remove its name from dropped.txt."


class Span(TypedDict):
    """One process's time on a run."""

    host: str
    cpus: list[int]
    start: float
    end: float | None


@dataclass(frozen=True, kw_only=True)
class Standing(Figures):
    """All of a record that comes from its run's folder."""

    status: Status
    reason: str | None = None
    zero_action_return: float | None = None
    control_step: float | None = None
    attempts: int = 0
    spans: list[Span] = field(default_factory=list)
    cached: bool = False  # to whoever asked just now; never written
    cleaned: bool = False  # its policy and checkpoints were removed on purpose


@dataclass(frozen=True, kw_only=True)
class RunState(Standing, Measurements):
    """What differs between the launches that asked for a run is not here, but in their manifests."""

    eval_episodes: int | None = None
    file_sizes: dict[str, int] = field(default_factory=dict)
    # For people who open the file:
    run_id: str | None = None
    name: str | None = None
    seed: int | None = None
    settings: dict[str, Any] | None = None


def write_result(folder: RunFolder, state: RunState) -> RunState:
    """Returns it with what `read_result` would find."""
    kept = (folder.model, folder.vecnormalize) if state.status == "done" and not state.cleaned else ()
    curve = state.curve if isinstance(state.curve, str) else json.dumps(state.curve, allow_nan=False)
    state = replace(state, curve=curve, file_sizes={path.name: path.stat().st_size for path in kept if path.exists()})
    content = {"format": FORMAT, **vars(state)}
    del content["cached"]
    write_sealed(folder.result, content, bulky="curve")
    return state


def read_result(folder: RunFolder) -> RunState | None:
    """None if it is missing or damaged."""
    content, intact = read_sealed(folder.result, bulky="curve")
    if content is None:
        return None
    refuse_newer_format(content, folder.result)
    if not intact:
        return None
    content = upgrade_result(content)
    del content["sha256"], content["format"]
    return RunState.from_dict(content, folder.result)


def files_are_whole(folder: RunFolder, state: RunState) -> bool:
    try:
        return all((folder.path / name).stat().st_size == size for name, size in state.file_sizes.items())
    except OSError:
        return False


def read_state(folder: RunFolder) -> RunState:
    """Where a run stands now, whoever is working on it."""
    # The lock first: a run that ends between the two reads then shows its result, and not a gap.
    running = is_locked(folder.lock)
    result = read_result(folder)
    if result and (result.status in FINAL or not running):
        return result
    live = Measurements.read(folder.live)
    if running:
        return (live or Measurements()).as_kind(RunState, status="running")
    if folder.result.exists():
        return RunState(status="pending", reason="its result.json is damaged. Launch it again to redo it.")
    if live or folder.checkpoint.exists():
        reason = f"its launcher died. {RESUME_ADVICE}"
        return (live or Measurements()).as_kind(RunState, status="interrupted", reason=reason)
    return RunState(status="pending")
