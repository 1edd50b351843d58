"""The output folder's own copies of a search's files, from which `sweeprun continue` goes on."""

import contextlib
import os
from pathlib import Path
from typing import Any

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.gather import Gatherer
from sweeprun.robot.source import Robot
from sweeprun.store.atomic import write_files
from sweeprun.store.layout import OutputFolder
from sweeprun.study.search.request import SEARCH_NAMES, SearchRequest
from sweeprun.values import to_strict_json

_BODY, _OTHERS = "body", "other"
_KEPT = (*SEARCH_NAMES, "rank_by", "allow", "skip_flagged")  # its settings are in its launch's terms


def keep_request(request: SearchRequest, out: OutputFolder) -> dict[str, Any] | None:
    """Returns its keywords, with paths from `out.search_files`. None for one that is made of Python functions."""
    make, keywords = request.make, {k: v for k, v in request.given.items() if k in _KEPT}
    if callable(keywords["template"]) or not all(criterion.fitness.names for criterion in request.criteria):
        return None
    files, name = dict[str, bytes](), os.path.basename(keywords["template"])
    if make.template:
        files |= {f"{_BODY}/{path}": text.encode() for path, text in make.template.sources.items()}
    elif make.plain:
        name = Path(name).stem + ".xml"
        keywords |= dict.fromkeys(request.settings.reading.overrides)  # this copy has been read that way already
        files |= {
            f"{_BODY}/{path}": data
            for path, data in {name: (make.plain.xml or "").encode(), **make.plain.assets}.items()
        }
    keywords["template"] = f"{_BODY}/{name}"
    if motors := request.given.get("motors"):
        keywords["motors"] = f"{_OTHERS}/{os.path.basename(motors)}"
        files[keywords["motors"]] = Path(motors).expanduser().read_bytes()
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
