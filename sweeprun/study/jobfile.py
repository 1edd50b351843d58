"""Job files: robots, settings, overrides for single robots and grids over settings, in TOML."""

import contextlib
import glob
import itertools
import os
import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from sweeprun.encoding import to_utf8
from sweeprun.errors import UsageError
from sweeprun.robot.discover import expand
from sweeprun.robot.source import Robot
from sweeprun.settings import OPTION_NAMES, SETTING_NAMES, check_names
from sweeprun.settings.keywords import merge_keywords

_SECTIONS = ("robots", "robot", "grid", "tags")
_TABLES = ("ppo", "env_kwargs")


def read_job(path: str, flags: Mapping[str, Any], arguments: Sequence[str]) -> tuple[list[Robot], dict[str, Any]]:
    """The robots and the keywords. Flags override all in the file; robots on the command line replace its own."""
    with _reading(path) as content:
        for command in content.keys() & {"search", "evolve"}:
            raise UsageError(f"it describes a search. Use `sweeprun {command} --job {path}`.")
        return _interpret(content, os.path.dirname(path), flags, arguments)


def read_search_job(path: str, flags: Mapping[str, Any], command: str) -> dict[str, Any]:
    """The keywords of a search, with those of its [search] or [evolve] table among them."""
    with _reading(path) as content:
        folder, own = os.path.dirname(path), _typed(command, content.pop(command, {}), dict, f"a [{command}] table")
        keywords = _anchored({name.replace("-", "_"): value for name, value in (content | own).items()}, folder)
        if "robots" in keywords:
            patterns = keywords["robots"] if isinstance(keywords["robots"], list) else [keywords["robots"]]
            keywords["robots"] = [file for pattern in patterns for file in _files(folder, pattern)]
        ranges = {
            name: {**_typed(name, keywords[name], dict, "a table"), **flags.get(name, {})}
            for name in keywords.keys() & {"vary", "start"}
        }
        return {**merge_keywords(keywords, flags), **ranges}


@contextlib.contextmanager
def _reading(path: str) -> Iterator[dict[str, Any]]:
    try:
        text = re.sub(r"\r\n?", "\n", to_utf8(Path(path).read_bytes()).decode().removeprefix("\ufeff"))
        yield tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"the job file {path} cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_odd_character(text, error)}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _odd_character(text: str, error: tomllib.TOMLDecodeError) -> str:
    """A word processor or a web page leaves characters that look like plain spaces and quotes."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if rest[:1].isascii():
        return ""
    return f" That is a {unicodedata.name(rest[0], 'strange character').lower()} (U+{ord(rest[0]):04X}): type it again."


def _interpret(
    content: dict[str, Any], folder: str, flags: Mapping[str, Any], arguments: Sequence[str]
) -> tuple[list[Robot], dict[str, Any]]:
    keywords = check_names(content, SETTING_NAMES + OPTION_NAMES + _SECTIONS)
    listed, tables, grid, tags = (keywords.pop(name, None) for name in _SECTIONS)
    tags = _typed("tags", tags or {}, dict, "a table")
    keywords = _anchored(keywords, folder)
    overrides = [
        (path, table)
        for table in _typed("robot", tables or [], list, "written as [[robot]] tables")
        for path in _files(folder, _typed("robot", table, dict, "written as [[robot]] tables").get("path"))
    ]
    patterns = [listed] if isinstance(listed, str) else _typed("robots", listed or [], list, "a list of paths")
    if arguments:
        paths = [path for argument in arguments for path in expand(argument)]
    else:
        paths = [path for pattern in patterns for path in _files(folder, pattern)]
        known = set(map(os.path.abspath, paths))
        paths += dict.fromkeys(path for path, _ in overrides if os.path.abspath(path) not in known)
    if not paths:
        raise UsageError('it names no robots. Add robots = ["robots/*.xml"], or give them on the command line.')
    own: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for path, table in overrides:
        own[os.path.abspath(path)].append(check_names(table, (*SETTING_NAMES, "path", "name", "tags")))
    points = _grid_points(_typed("grid", grid or {}, dict, "a table"), flags)
    robots = [
        _robot(path, _anchored(variant, folder), points[0], tags, flags)
        for path in paths
        for variant in _variants(own[os.path.abspath(path)])
    ]
    points = [_anchored(point, folder) for point in points]
    if "tasks" in keywords:
        keywords["tasks"] = {name: _without_flags(table, flags) for name, table in keywords["tasks"].items()}
    file_kwargs = {} if "env" in keywords else keywords.get("env_kwargs", {})
    keywords = merge_keywords(keywords, flags)
    if "env" in points[0] or any("env" in robot.settings for robot in robots):
        # kwargs that came with no env of their own are for whichever env a robot has.
        general = merge_keywords({"env_kwargs": file_kwargs}, {"env_kwargs": flags.get("env_kwargs")})
        points = [merge_keywords(general, point) for point in points]
        if "env" not in keywords:
            keywords.pop("env_kwargs", None)
    return robots, {**keywords, "grid": points}


def _anchored(settings: dict[str, Any], folder: str) -> dict[str, Any]:
    anchored = dict(settings)
    for name in settings.keys() & {"init_from", "reward", "template", "motors", "mutate"}:
        path = os.path.join(folder, os.path.expanduser(_typed(name, settings[name], str, "a path")))
        is_a_name = name == "init_from" and os.sep not in settings[name] and not os.path.exists(path)
        anchored[name] = settings[name] if is_a_name else path
    if str(settings.get("env")).lower().endswith(".py"):
        anchored["env"] = os.path.join(folder, os.path.expanduser(settings["env"]))
    if "package" in settings:
        table = _typed("package", settings["package"], dict, "a table")
        anchored["package"] = {name: os.path.join(folder, os.path.expanduser(str(at))) for name, at in table.items()}
    if "tasks" in settings:
        tables = _typed("tasks", settings["tasks"], dict, "written as [tasks.NAME] tables").items()
        anchored["tasks"] = {name: _anchored(_typed(f"tasks.{name}", t, dict, "a table"), folder) for name, t in tables}
    return anchored


def _variants(tables: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each table with a name is a robot of its own. Those without one apply to all of them."""
    common: dict[str, Any] = reduce(merge_keywords, (table for table in tables if "name" not in table), {})
    return [merge_keywords(common, table) for table in tables if "name" in table] or [common]


def _typed(name: str, value: Any, kind: type, wanted: str) -> Any:
    if not isinstance(value, kind):
        raise UsageError(f"{name} must be {wanted}, not {value!r}.")
    return value


def _files(folder: str, pattern: Any) -> list[str]:
    """Relative to the job file, wherever it is launched from."""
    pattern = os.path.expanduser(_typed("a robot's path", pattern, str, "text"))
    literal = os.path.join(folder, pattern)
    found = expand(literal if os.path.lexists(literal) else os.path.join(glob.escape(folder), pattern))
    tidied = {path: os.path.normpath(path) for path in found}  # which is another file, if ".." follows a symlink
    return [tidy if os.path.realpath(tidy) == os.path.realpath(path) else path for path, tidy in tidied.items()]


def _without_flags(settings: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in settings.items() if name in _TABLES or name not in flags}
    for name in set(_TABLES) & kept.keys():
        table = _typed(name, kept[name], dict, "a table")
        kept[name] = {key: value for key, value in table.items() if key not in flags.get(name, ())}
    return kept


def _grid_points(grid: Mapping[str, Any], flags: Mapping[str, Any]) -> list[dict[str, Any]]:
    axes: list[list[dict[str, Any]]] = []
    for name, values in _without_flags(check_names(grid), flags).items():
        for key, choices in values.items() if name in _TABLES else [(None, values)]:
            if not isinstance(choices, list) or not choices:
                raise UsageError(f"grid.{name}{f'.{key}' if key else ''} must be a list of the values to try.")
            axes.append([{name: {key: choice} if key else choice} for choice in choices])
    return [reduce(merge_keywords, combination, {}) for combination in itertools.product(*axes)]


def _robot(
    path: str, own: dict[str, Any], point: dict[str, Any], tags: dict[str, Any], flags: Mapping[str, Any]
) -> Robot:
    settings = {name: value for name, value in own.items() if name in SETTING_NAMES}
    name = _typed("name", own["name"], str, "text") if "name" in own else None
    own_tags = _typed("tags", own.get("tags", {}), dict, "a table")
    settings = _without_flags(settings, flags)
    for key in settings.keys() & point.keys():
        if key not in _TABLES or settings[key].keys() & point[key].keys():
            raise UsageError(f"{key} is set both for {path} and in the grid. Keep one.")
    return Robot(path=path, name=name, tags={**tags, **own_tags}, settings=settings)
