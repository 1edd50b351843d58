"""The output folder's own copies of a search's files, from which `sweeprun continue` goes on."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweeprun.bodysearch.request import SearchRequest
from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.source import Robot
from sweeprun.store.atomic import write_files
from sweeprun.store.layout import OutputFolder
from sweeprun.task.user.reward.source import split_reward
from sweeprun.values import to_strict_json

_BODY, _OTHERS = "body", "other"
_OF_THIS_MACHINE = ("out", "jobs", "cpus", "lease", "cluster", "package", "deadline")


def keep_request(request: SearchRequest, out: OutputFolder) -> dict[str, Any] | None:
    """Returns its keywords, with paths from `out.search_files`. None for one that is made of Python functions."""
    make, keywords = request.make, {k: v for k, v in request.given.items() if k not in _OF_THIS_MACHINE}
    if callable(keywords["template"]) or not all(criterion.fitness.names for criterion in request.criteria):
        return None
    files, name = dict[str, bytes](), os.path.basename(keywords["template"])
    if make.template:
        files |= {f"{_BODY}/{path}": text.encode() for path, text in make.template.sources.items()}
    elif make.plain:
        name = Path(name).stem + ".xml"
        files |= {
            f"{_BODY}/{path}": data
            for path, data in {name: (make.plain.xml or "").encode(), **make.plain.assets}.items()
        }
    keywords["template"] = f"{_BODY}/{name}"
    for setting in ("motors", "reward"):
        if given := getattr(request.settings, setting):
            path = split_reward(given)[0] if setting == "reward" else given
            files[f"{_OTHERS}/{os.path.basename(path)}"] = Path(path).expanduser().read_bytes()
            keywords[setting] = f"{_OTHERS}/{os.path.basename(given)}"
    write_files(out.search_files, files)
    # A tuple is a range and a list is choices, but JSON has only lists.
    keywords["vary"] = {k: ":".join(map(str, v)) if isinstance(v, tuple) else v for k, v in keywords["vary"].items()}
    try:
        return dict(to_strict_json("keywords", keywords))
    except UsageError:
        return None


def keep_assets(request: SearchRequest, robot: Robot, out: OutputFolder) -> None:
    """Those that a template's body names, as far as they lie in its folder."""
    if request.make.template and "file" in (robot.xml or ""):
        with contextlib.suppress(InvalidRobot):
            model = Gatherer(robot, strict=False).gather()
            found = [reference.file.found for part in model.with_attached() for reference in part.references]
            inside = {each.address: each.content.data for each in found if not each.address.startswith(("..", "/"))}
            home = out.search_files / _BODY
            write_files(home, {path: data for path, data in inside.items() if not (home / path).exists()})


def kept_keywords(keywords: Mapping[str, Any], out: OutputFolder) -> dict[str, Any]:
    paths = {
        name: str(out.search_files / keywords[name]) for name in keywords.keys() & {"template", "motors", "reward"}
    }
    return {**keywords, **paths, "out": str(out.path)}
