"""Short names for robots: unique within an output folder, and the same from one launch to the next."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import Path, PurePath

from sweeprun.errors import InvalidRobot
from sweeprun.robot.snapshot import take_snapshot
from sweeprun.robot.source import Robot, stem_of
from sweeprun.store.manifest import Entry
from sweeprun.store.outputs import VARIANTS, Output

_MAX_FOLDERS = 4
_REPEAT = "\0"  # in no path and no name


class Namer:
    def __init__(self, out: Path, earlier: Iterable[Entry]) -> None:
        self._out = str(out)
        self._names: dict[str, str] = {}
        self._by_label: dict[str, str] = {}
        self._numbers: dict[str, count[int]] = defaultdict(lambda: count(2))
        for entry in earlier:
            self._names[entry.identity] = entry.name
            if entry.identity.endswith("\n"):
                self._by_label[entry.robot] = entry.identity
        self._taken = set(self._names.values())

    def identify(self, robot: Robot) -> str:
        """A file is known by its place, so that an edit replaces it in the views; text by its content."""
        if robot.path is None:
            return self._identify_text(robot)
        identity = f"{os.path.relpath(absolute_path(robot), self._out)}\n{robot.name or ''}"
        former = self._by_label.get(robot.path)
        if identity in self._names or not former or robot.name:
            return identity
        # The same path as before, and the old place is gone: the output folder has been moved.
        return identity if os.path.lexists(self._place(former)) else former

    def _place(self, identity: str) -> str:
        return os.path.normpath(os.path.join(self._out, identity.partition("\n")[0]))

    def deleted_variants(self, robots: Iterable[Robot]) -> list[str]:
        """The identities of earlier robots that lay in the same folders of variants as these, and are gone."""
        folders = {os.path.dirname(absolute_path(robot)) for robot in robots if robot.path}
        folders = {folder for folder in folders if Output(Path(folder, VARIANTS)).has_a_receipt}
        places = {identity: self._place(identity) for identity in self._names} if folders else {}
        return [key for key, place in places.items() if os.path.dirname(place) in folders and not os.path.exists(place)]

    def _identify_text(self, robot: Robot) -> str:
        content = hashlib.sha256((robot.xml or robot.defect or "").encode(errors="replace"))
        for name, data in sorted(robot.assets.items()):
            content.update(name.encode(errors="replace") + data)
        text, name = content.hexdigest()[:12], robot.name or ""
        if "file" not in (robot.xml or ""):
            return f"{text}\n{name}"
        # The files that it names are its content too.
        try:
            digest: str | None = take_snapshot(robot).digest
        except InvalidRobot:
            digest = None
        return f"{text}+{(digest or hashlib.sha256(os.fsencode(robot.base_dir or '')).hexdigest())[:12]}\n{name}"

    def name_all(self, robots: dict[str, Robot]) -> dict[str, str]:
        """From identities to names. Files of one name in different folders get their folders' names too."""
        new = {
            identity: _candidates(identity, robot) for identity, robot in robots.items() if identity not in self._names
        }
        wanted: defaultdict[str, set[str]] = defaultdict(set)
        for identity, candidates in new.items():
            for name in candidates:
                wanted[name].add(identity.partition("\n")[0])
        for identity, candidates in new.items():
            repeated = _REPEAT in identity
            free = (name for name in candidates if name not in self._taken and len(wanted[name]) == 1)
            base = self._names[identity.partition(_REPEAT)[0]] if repeated else candidates[0]
            name = base if repeated else next(free, base)
            while name in self._taken:
                name = f"{base}-{next(self._numbers[base])}"
            self._names[identity] = name
            self._taken.add(name)
        return {identity: self._names[identity] for identity in robots}


def repeat_of(identity: str, occurrence: int) -> str:
    """For a robot that one launch lists again with the same settings."""
    return identity if occurrence == 1 else f"{identity}{_REPEAT}{occurrence}"


def absolute_path(robot: Robot) -> str:
    return os.path.join(robot.base_dir or "", os.path.basename(robot.path or ""))


def _candidates(identity: str, robot: Robot) -> list[str]:
    if robot.name or robot.path is None:
        return [str(robot.name or f"robot-{identity[:8]}")]
    path = PurePath(absolute_path(robot))
    parts = [*path.parts[1:-1], stem_of(path.name) or "robot"]
    return ["-".join(parts[-depth:]) for depth in range(1, min(len(parts), _MAX_FOLDERS) + 1)]
