"""A launch's manifest: its study's terms, the runs that it asked for, and what was decided about them.

It is JSON Lines and only grows, since a `Sweep` learns of its robots one at a time. What many runs share stands once.
"""

import json
import math
import os
import secrets
import socket
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.provenance import installed_versions
from sweeprun.store.atomic import append_lines, write_json
from sweeprun.store.layout import FORMAT, OutputFolder, refuse_newer_format, working_folder
from sweeprun.store.migrate.manifests import ManifestUpgrade
from sweeprun.store.outcomes import fields_of
from sweeprun.store.run_ids import family_of, steps_of
from sweeprun.store.terms import Body, RankedBy, Size, StoredSetup, Terms

SCRIPT_ENGINE = "command"
Line = dict[str, Any]
Guard = Callable[[], AbstractContextManager[None]]
# What a line must have, to be of use.
_HEADER = {"cwd": str, "command": list, "versions": dict}
_SETTINGS, _SCRIPT_SETTINGS = {"env": str, "env_kwargs": dict, "steps": int}, {"command": str, "steps": int | None}
_ENTRY = {**dict.fromkeys(("robot", "name", "identity", "run_id"), str), "seed": int, "tags": dict, "notices": list}


@dataclass(eq=False)
class Entry:
    """One robot and seed, as one launch asked for it. It holds all that is needed to train it."""

    robot: str
    name: str
    identity: str  # tells robots apart across launches
    seed: int
    setup: StoredSetup
    planned_steps: int
    run_id: str
    body: Body = field(default_factory=Body)
    problem: str | None = None  # why it has none
    main_hash: str | None = None  # of the user's own file, before it was converted or given motors
    tags: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # hashes of the user's files that it alone reads
    cached: bool = False
    number: int = 0  # within the manifest
    combined: dict[str, Any] | None = None  # its part in a ranking over several tasks
    parent: str | None = None  # the run that it starts from, by its id without the seed
    relative: "Entry | None" = None  # that run, at any seed
    # Set by later lines:
    race: dict[str, Any] | None = None
    rung_id: str | None = None  # the shorter run that stands for this one
    stopped: str | None = None  # why it goes no further
    fitness: dict[str, Any] | None = None  # where that is a Python function
    is_replaced: bool = False  # its file was a variant, and later variants have taken its place

    @property
    def settings(self) -> dict[str, Any]:
        return self.setup.recorded

    @property
    def digest(self) -> str:
        return self.body.digest

    @property
    def files(self) -> dict[str, str]:
        """For its run's folder, with their hashes."""
        return {**self.body.files, **self.setup.files}

    @property
    def key(self) -> tuple[str, str, int]:
        return self.identity, self.setup.key, self.seed

    @property
    def at_any_length(self) -> tuple[str, str]:
        """Its robot, and its settings but for the steps."""
        return self.identity, self.setup.key_at_any_length

    @property
    def engine(self) -> str:
        return str(self.settings.get("engine", SCRIPT_ENGINE))

    @property
    def current_run_id(self) -> str:
        return self.rung_id or self.run_id

    @property
    def steps(self) -> int:
        """Where its current run stops."""
        return steps_of(self.current_run_id)


@dataclass(frozen=True)
class Header:
    time: float
    host: str
    pid: int
    cwd: str
    versions: dict[str, str]
    command: list[str]
    from_python: bool
    ranked_by: RankedBy


@dataclass
class Manifest:
    launch_id: str
    header: Header | None = None
    entries: list[Entry] = field(default_factory=list)
    is_damaged: bool = False
    terms: Terms = field(default_factory=Terms)  # of its latest study
    has_ended: bool = False  # that study has made all its decisions
    choice: Size | None = None  # what its deadline allowed

    @property
    def is_between_stages(self) -> bool:
        """It has a deadline, and is still running or was cut off."""
        return self.terms.most is not None and not self.has_ended


def new_launch_id() -> str:
    """These sort by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{secrets.token_hex(2)}"


class ManifestWriter:
    def __init__(self, path: Path, ranked_by: RankedBy, command: list[str] | None, guard: Guard = nullcontext) -> None:
        """Each addition is made within `guard`."""
        self._path, self._guard, self._count, self._written = path, guard, 0, set[str]()
        self._terms: Terms | None = None
        where = socket.gethostname(), os.getpid(), working_folder(), installed_versions()
        header = Header(time.time(), *where, command or sys.orig_argv, command is None, ranked_by)
        write_json(path, {"type": "launch", "format": FORMAT, **asdict(header)})

    def _append(self, lines: Iterable[Line]) -> None:
        with self._guard():
            append_lines(self._path, lines)

    def _is_new(self, key: str) -> bool:
        is_new = key not in self._written
        self._written.add(key)
        return is_new

    def _setup(self, setup: StoredSetup) -> Iterator[Line]:
        if self._is_new(setup.id):
            yield {"type": "setup", "id": setup.id, **fields_of(setup, StoredSetup)}

    def _entry(self, entry: Entry, kind: str) -> Iterator[Line]:
        """After the lines that it refers to."""
        yield from self._setup(entry.setup)
        if self._is_new(entry.digest):
            yield {"type": "body", **entry.body._asdict()}
        if entry.relative and self._is_new(family_of(entry.relative.run_id)):
            yield from self._entry(entry.relative, "parent")
        if kind == "entry":
            entry.number, self._count = self._count, self._count + 1
        yield {"type": kind, **fields_of(entry, Entry, setup=entry.setup.id, body=entry.digest, relative=None)}

    def begin(self, terms: Terms) -> None:
        if terms != self._terms or terms.rule != "all" or terms.deadline:  # or else a `Sweep` goes on as it was
            self._terms = terms
            self._append(line for cell in terms.cells for line in self._setup(cell))
            self._append([{"type": "terms", **vars(terms), "cells": [cell.id for cell in terms.cells]}])

    def add(self, entries: Sequence[Entry]) -> None:
        self._append(line for entry in entries for line in self._entry(entry, "entry"))

    def change(self, entries: Sequence[Entry], *names: str) -> None:
        """Records what these fields of theirs are now."""
        self._append({"type": "change", **{name: getattr(e, name) for name in ("number", *names)}} for e in entries)

    def withdraw(self, entries: Iterable[Entry]) -> None:
        """As if they had never been asked for."""
        self._append([{"type": "withdrawn", "numbers": [entry.number for entry in entries]}])

    def retire(self, identities: list[str]) -> None:
        """All earlier entries of these robots, in any launch."""
        self._append([{"type": "replaced", "identities": identities}] if identities else [])

    def end(self, choice: Size | None) -> None:
        self._append([{"type": "end", "choice": choice}])


def _whole(line: Line, kinds: dict[str, Any]) -> Line:
    if not all(isinstance(line[name], kind) for name, kind in kinds.items()):
        raise TypeError
    return line


class _Reader:
    def __init__(self, path: Path, upgrade: ManifestUpgrade, earlier: list[Manifest]) -> None:
        self._path, self._earlier, self.manifest = path, earlier, Manifest(path.stem)
        self._setups, self._bodies = dict[str, StoredSetup](), dict[str, Body]()
        self._parents, self._entries = dict[str, Entry](), dict[int, Entry]()
        texts = path.read_bytes().split(b"\n")
        for text in texts:
            try:
                for line in upgrade.line(json.loads(text)):
                    self._read(line.pop("type"), line)
            except UsageError:
                raise
            except (ValueError, KeyError, TypeError, AttributeError):
                # A last line without its end is being written, or was cut short by a crash.
                self.manifest.is_damaged |= text is not texts[-1] or b"\0" in text
        for line in upgrade.last_lines():
            self._read(line.pop("type"), line)
        self.manifest.entries = list(self._entries.values())
        self.manifest.is_damaged |= self.manifest.header is None

    def _entry(self, line: Line) -> Entry:
        line.update(setup=self._setups[line["setup"]], body=self._bodies[line["body"]])
        line.update(relative=self._parents.get(line.get("parent", "")))
        return Entry(**_whole(line, _ENTRY))

    def _read(self, kind: str, line: Line) -> None:
        manifest = self.manifest
        match kind:
            case "launch":
                refuse_newer_format({"format": line.pop("format")}, self._path)
                ranked_by = RankedBy(allow=tuple(line["ranked_by"].pop("allow")), **line.pop("ranked_by"))
                manifest.header = Header(ranked_by=ranked_by, **_whole(line, _HEADER))
            case "terms":
                line["cells"] = tuple(self._setups[setup] for setup in line["cells"])
                line |= {name: line[name] and Size(*line[name]) for name in ("most", "had")}
                manifest.terms, manifest.has_ended = Terms(**line), False
            case "setup":
                _whole(line["recorded"], _SCRIPT_SETTINGS if "command" in line["recorded"] else _SETTINGS)
                key = line.pop("id")
                self._setups[key] = StoredSetup(**line)
            case "body":
                self._bodies[line["digest"]] = Body(**line)
            case "parent":
                self._parents[family_of(line["run_id"])] = self._entry(line)
            case "entry":
                self._entries[line["number"]] = self._entry(line)
            case "change":
                self._entries[line["number"]] = replace(self._entries[line["number"]], **line)
            case "withdrawn":
                for number in line["numbers"]:
                    self._entries.pop(number, None)
            case "replaced":
                identities = set(line["identities"])
                for entry in chain(self._entries.values(), *(each.entries for each in self._earlier)):
                    entry.is_replaced |= entry.identity in identities
            case "end":
                manifest.has_ended, manifest.choice = True, line["choice"] and Size(*line["choice"])
            case _:
                raise ValueError


def read_manifests(out: OutputFolder, *, to_train: bool = False) -> list[Manifest]:
    """Oldest first. Only `to_train` is sure to give all that their runs are made of, which can take longer."""
    upgrade, manifests = ManifestUpgrade(out, reads_runs=to_train), list[Manifest]()
    for path in out.manifests():
        manifests.append(_Reader(path, upgrade, manifests).manifest)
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
        # What a race decided about a robot holds until a later launch asks for that robot, other than to compare it.
        for entry in (entry for entry in manifest.entries if not (entry.race or {}).get("compared")):
            for earlier in raced.pop(entry.key[:2], ()):
                newest[earlier.key] = replace(newest[earlier.key], race=None)
        for entry in manifest.entries:
            if (replaced := newest.pop(entry.key, None)) and not entry.fitness:
                entry.fitness = replaced.fitness
            newest[entry.key] = entry
            if entry.race:
                raced.setdefault(entry.key[:2], []).append(entry)
    return [entry for entry in newest.values() if not entry.is_replaced]
