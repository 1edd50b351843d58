"""A launch's manifest: which robots it asked for, under what names, and where its selector has put them.

It is JSON Lines and only grows, since a `Sweep` learns of its robots one at a time.
"""

import json
import math
import os
import secrets
import socket
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.provenance import installed_versions
from sweeprun.store.atomic import write_atomically
from sweeprun.store.layout import FORMAT, OutputFolder, refuse_newer_format, working_folder

SCRIPT_ENGINE = "command"
# What a line must have, to be of use.
_HEADER = {"cwd": str, "command": list, "versions": dict, "rank_by": str}
_SETTINGS, _SCRIPT_SETTINGS = {"env": str, "env_kwargs": dict, "steps": int}, {"command": str, "steps": int | None}
_ENTRY = {**dict.fromkeys(("robot", "name", "identity", "run_id"), str), "seed": int, "tags": dict, "notices": list}
_DECIDED = ("number", "rung_id", "stopped", "race")


@dataclass
class Entry:
    """One robot and seed, as one launch asked for it."""

    robot: str
    name: str
    identity: str  # tells robots apart across launches
    seed: int
    settings_key: str
    settings: dict[str, Any]
    planned_steps: int
    run_id: str
    digest: str | None = None
    problem: str | None = None  # why its files could not be read
    tags: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # hashes of the user's code
    cached: bool = False
    number: int = 0  # within the manifest
    task: str | None = None
    combined: dict[str, Any] | None = None  # its part in a ranking over several tasks
    parent: str | None = None  # the run that it starts from, by its id without the seed
    # Set by later lines, of the type "halving":
    race: dict[str, Any] | None = None
    rung_id: str | None = None  # the shorter run that stands for this one
    stopped: str | None = None  # why it goes no further
    # And of the type "fitness", where that is a Python function:
    fitness: dict[str, Any] | None = None

    @property
    def key(self) -> tuple[str, str, int]:
        return self.identity, self.settings_key, self.seed

    @property
    def at_any_length(self) -> tuple[str, str]:
        """Its robot, and its settings but for the steps."""
        return self.identity, repr({**self.settings, "steps": None})

    @property
    def engine(self) -> str:
        return str(self.settings.get("engine", SCRIPT_ENGINE))

    @property
    def current_run_id(self) -> str:
        return self.rung_id or self.run_id


class Sources(NamedTuple):
    """All that `continue` needs in order to ask for a run again. Its files are in the output folder's store."""

    main_file: str
    files: Mapping[str, str]  # by their paths in a run's folder, with their hashes
    keywords: dict[str, Any]  # of its settings


@dataclass
class Manifest:
    launch_id: str
    header: dict[str, Any]
    entries: list[Entry]
    is_damaged: bool = False
    sources: dict[tuple[str, str | None], Sources] = field(default_factory=dict)  # by settings and digest
    choice: dict[str, int] | None = None  # the steps and seeds that its deadline allowed

    @property
    def asked(self) -> dict[str, Any]:
        """Its options."""
        return dict(self.header.get("options", {}))

    @property
    def is_a_search(self) -> bool:
        return self.asked.get("selector") == "AnySeed"

    @property
    def is_between_stages(self) -> bool:
        """It has a deadline, and is still running or was cut off."""
        return bool(self.asked.get("deadline")) and not self.choice and not self.is_a_search


def new_launch_id() -> str:
    """These sort by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{secrets.token_hex(2)}"


class ManifestWriter:
    def __init__(self, path: Path, ranking: dict[str, Any], command: list[str] | None) -> None:
        self._path = path
        self._count = 0
        self._known_settings: set[str] = set()
        self._known_sources: set[tuple[str, str | None]] = set()
        self._keywords: dict[str, dict[str, Any]] = {}
        header = {"type": "launch", "format": FORMAT, "time": time.time(), **ranking}
        header.update(host=socket.gethostname(), pid=os.getpid(), cwd=working_folder(), versions=installed_versions())
        header.update(command=command or sys.orig_argv, from_python=command is None)
        write_atomically(path, _lines([header]))

    def _append(self, lines: list[dict[str, Any]]) -> None:
        with self._path.open("ab") as file:
            file.write(_lines(lines))
            file.flush()
            os.fsync(file.fileno())

    def add(self, entries: list[Entry], sources: list[Sources | None] | None = None) -> None:
        lines: list[dict[str, Any]] = []
        for entry, own in zip(entries, sources or [None] * len(entries), strict=True):
            entry.number, self._count = self._count, self._count + 1
            if entry.settings_key not in self._known_settings:
                self._known_settings.add(entry.settings_key)
                lines.append({"type": "settings", "key": entry.settings_key, "settings": entry.settings})
            if own and (key := (entry.settings_key, entry.digest)) not in self._known_sources:
                self._known_sources.add(key)
                # The keywords are the same for thousands of robots, so they stand once.
                keywords = None if self._keywords.get(entry.settings_key) == own.keywords else own.keywords
                self._keywords[entry.settings_key] = own.keywords
                lines.append({"type": "sources", "key": key, **own._asdict(), "keywords": keywords})
            lines.append({"type": "entry", **{k: v for k, v in vars(entry).items() if k != "settings"}})
        self._append(lines)

    def record_decisions(self, entries: list[Entry]) -> None:
        self._append([{"type": "halving", **{name: getattr(e, name) for name in _DECIDED}} for e in entries])

    def withdraw(self, entries: list[Entry]) -> None:
        """As if they had never been asked for."""
        self._append([{"type": "withdrawn", "numbers": [entry.number for entry in entries]}])

    def record_choice(self, keywords: dict[str, int]) -> None:
        self._append([{"type": "choice", **keywords}])

    def record_fitness(self, entry: Entry, run_id: str, value: float | None, reason: str | None) -> None:
        self._append([{"type": "fitness", "number": entry.number, "run_id": run_id, "value": value, "reason": reason}])


def _lines(lines: list[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(line, allow_nan=False) + "\n" for line in lines).encode()


def _whole(line: dict[str, Any], kinds: dict[str, Any]) -> dict[str, Any]:
    if not all(isinstance(line[name], kind) for name, kind in kinds.items()):
        raise TypeError
    return line


def host_of(manifest: Path) -> str | None:
    try:
        with manifest.open("rb") as file:
            return str(json.loads(file.readline())["host"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def read_manifest(path: Path) -> Manifest:
    header: dict[str, Any] = {}
    settings: dict[str, dict[str, Any]] = {}
    entries: dict[int, Entry] = {}
    sources: dict[tuple[str, str | None], Sources] = {}
    keywords: dict[str, dict[str, Any]] = {}
    choice = None
    lines, is_damaged = path.read_bytes().split(b"\n"), False
    for text in lines:
        try:
            line = json.loads(text)
            kind = line.pop("type")
            if kind == "launch":
                refuse_newer_format(line, path)
                header = _whole(line, _HEADER)
            elif kind == "settings":
                settings[line["key"]] = _whole(
                    line["settings"], _SCRIPT_SETTINGS if "command" in line["settings"] else _SETTINGS
                )
            elif kind == "entry":
                entries[line["number"]] = Entry(settings=settings[line["settings_key"]], **_whole(line, _ENTRY))
            elif kind == "halving":
                entry = entries[line["number"]]
                entry.rung_id, entry.stopped, entry.race = line["rung_id"], line["stopped"], line.get("race")
            elif kind == "fitness":
                entries[line.pop("number")].fitness = _whole(line, {"run_id": str, "value": object, "reason": object})
            elif kind == "sources":
                own = keywords[line["key"][0]] = line["keywords"] or keywords[line["key"][0]]
                sources[line["key"][0], line["key"][1]] = Sources(line["main_file"], line["files"], own)
            elif kind == "withdrawn":
                entries = {number: entries[number] for number in sorted(entries.keys() - set(line["numbers"]))}
            elif kind == "choice":
                choice = line
            else:
                is_damaged = True
        except UsageError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            # A last line without its end is being written, or was cut short by a crash.
            is_damaged = is_damaged or text is not lines[-1] or b"\0" in text
    return Manifest(path.stem, header, list(entries.values()), is_damaged or not header, sources, choice)


def read_manifests(out: OutputFolder) -> list[Manifest]:
    """Oldest first."""
    manifests = [read_manifest(path) for path in out.manifests()]
    for place, manifest in enumerate(manifests):
        if manifest.is_between_stages:
            manifest.entries = _not_overtaken(manifest.entries, manifests[place + 1 :])
    return manifests


def _not_overtaken(stages: list[Entry], later: list[Manifest]) -> list[Entry]:
    """A launch that was cut off could not withdraw its stages. The launch that finishes its work does that."""
    reached: dict[tuple[str, str], float] = {}
    for manifest in (each for each in later if not each.is_between_stages):
        for entry in manifest.entries:
            steps = math.inf if manifest.choice else entry.planned_steps
            reached[entry.at_any_length] = max(steps, reached.get(entry.at_any_length, 0))
    return [entry for entry in stages if entry.planned_steps >= reached.get(entry.at_any_length, 0)]


def newest_entries(manifests: list[Manifest]) -> list[Entry]:
    """For each robot, settings and seed, in the order in which they were last asked for."""
    newest: dict[tuple[str, str, int], Entry] = {}
    raced: dict[tuple[str, str], list[Entry]] = {}
    for manifest in manifests:
        # What a race decided about a robot holds until a later launch asks for that robot.
        for entry in manifest.entries:
            for earlier in raced.pop(entry.key[:2], ()):
                newest[earlier.key] = replace(newest[earlier.key], race=None)
        for entry in manifest.entries:
            if (replaced := newest.pop(entry.key, None)) and not entry.fitness:
                entry.fitness = replaced.fitness
            newest[entry.key] = entry
            if entry.race:
                raced.setdefault(entry.key[:2], []).append(entry)
    return list(newest.values())
