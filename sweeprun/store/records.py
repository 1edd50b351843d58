"""result.json, and how a run's files and a launch's entry make a record."""

import json
import os
from typing import Any

from sweeprun.results import FIELDS, SCORED, SCORES, Result
from sweeprun.robot.origins import in_users_terms
from sweeprun.store.atomic import read_json, read_sealed, write_sealed
from sweeprun.store.layout import FORMAT, OutputFolder, RunFolder, refuse_newer_format
from sweeprun.store.locks import is_locked
from sweeprun.store.manifest import Entry

# What a run's folder says of the run. The fields that differ between launches are in the manifests.
Stored = dict[str, Any]

# Trying these again would only give the same.
FINAL = ("done", "diverged")
PAUSED = "it waits at a rung for halving to decide."
RESUME_ADVICE = "Run the same command again to continue."


def write_result(folder: RunFolder, stored: Stored) -> Stored:
    """Returns it as `read_result` would."""
    kept = (folder.model, folder.vecnormalize) if stored["status"] == "done" else ()
    sizes = {path.name: path.stat().st_size for path in kept if path.exists()}
    curve = stored.get("curve", [])
    text = curve if isinstance(curve, str) else json.dumps(curve, allow_nan=False)
    content = {"format": FORMAT, **stored, "file_sizes": sizes, "curve": text}
    write_sealed(folder.result, content, bulky="curve")
    return content


def read_result(folder: RunFolder) -> Stored | None:
    """None if it is missing or damaged. The curve stays JSON text: most readers never look at it."""
    content, intact = read_sealed(folder.result, bulky="curve")
    if content is None:
        return None
    refuse_newer_format(content, folder.result)
    content.pop("sha256", None)
    return content if intact else None


def files_are_whole(folder: RunFolder, stored: Stored) -> bool:
    try:
        return all((folder.path / name).stat().st_size == size for name, size in stored["file_sizes"].items())
    except OSError:
        return False


def read_state(folder: RunFolder) -> Stored:
    """Where a run stands now, whoever is working on it."""
    # The lock first: a run that ends between the two reads then shows its result, and not a gap.
    running = is_locked(folder.lock)
    stored = read_result(folder)
    if stored and (stored["status"] in FINAL or not running):
        return stored
    live = read_json(folder.live)
    if running:
        return {**(live or {}), "status": "running"}
    if folder.result.exists():
        return {"status": "pending", "reason": "its result.json is damaged. Launch it again to redo it."}
    if live or folder.checkpoint.exists():
        return {**(live or {}), "status": "interrupted", "reason": f"its launcher died. {RESUME_ADVICE}"}
    return {"status": "pending"}


def make_record(out: OutputFolder, entry: Entry, stored: Stored) -> Result:
    values = {name: stored[name] for name in FIELDS if name in stored}
    status, reason = stored["status"], stored.get("reason")
    if status == "done" and entry.rung_id:
        status, reason = ("stopped", entry.stopped) if entry.stopped else ("pending", PAUSED)
    if status == "invalid":
        reason = _naming_the_robot(entry, in_users_terms(reason or "", entry.origins))
    if status not in SCORED:
        values.update(dict.fromkeys(SCORES))
    values.setdefault("engine", entry.settings.get("engine", "command"))
    values.update(
        robot=entry.robot,
        name=entry.name,
        run_id=entry.current_run_id,
        dir=None if entry.problem else os.path.join(out.runs, entry.current_run_id),
        status=status,
        reason=reason,
        warnings=[*entry.notices, *stored.get("warnings", ())],
        env=entry.settings.get("env"),
        seed=entry.seed,
        planned_steps=entry.planned_steps if entry.settings["steps"] else None,
        settings=entry.settings,
        tags=entry.tags,
        cached=stored.get("cached", False) or (entry.cached and status in FINAL),
    )
    return Result(**values)


def _naming_the_robot(entry: Entry, reason: str) -> str:
    named = entry.problem or any(reason.startswith(label) for label in entry.origins.values())
    return reason if named else f"{entry.robot}: {reason}"


def unreadable(entry: Entry) -> Stored:
    return {"status": "invalid", "reason": entry.problem}
