"""The manifests of formats 1 to 3, line by line. Before format 3, only a run's folder says what it is made of."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from sweeprun.store.atomic import digest_of, read_json, read_sealed
from sweeprun.store.layout import FORMAT, OutputFolder, RunFolder
from sweeprun.store.migrate.files import (
    DECIDING,
    Table,
    as_it_started,
    hashes_in,
    is_old,
    spelt_out,
    task_text,
    upgrade_recorded,
    upgrade_result,
)
from sweeprun.store.run_ids import family_of, lineage_of

_RULES = {"AnySeed": "search", "Comparison": "comparison", "Race": "race", "Halving": "halving"}
_FITNESS = ("run_id", "value", "reason")
_TRIAL = re.compile(r"start|trial-\d+")


def _header(line: Table) -> Table:
    how, text = line.pop("ranking", {}), line.pop("rank_by")
    ranked_by = {
        "text": None if how.get("unnamed", not how and text == "eprewmean") else text,
        "is_given": how.get("given", True),
        "is_function": how.get("function", False),
        "allow": how.get("allow", []),
        "group_by": how.get("group_by"),
    }
    return {**line, "format": FORMAT, "ranked_by": ranked_by}


def _made_of(folder: RunFolder) -> Table:
    """As a `sources` line of format 3 has it. Empty if the run has not begun."""
    if not (job := read_json(folder.job)):
        return {}
    parts = (folder.ROBOT, folder.REWARD, "parent")
    files = {f"{part}/{path}": sha256 for part in parts for path, sha256 in hashes_in(folder.path / part).items()}
    return {"main_file": job.get("entry") or job["main_file"], "files": files, "keywords": job["settings"]}


class ManifestUpgrade:
    """For one folder's manifests, oldest first. Those of today's format pass through."""

    def __init__(self, out: OutputFolder, *, reads_runs: bool) -> None:
        self._out, self._reads_runs = out, reads_runs
        self._families: dict[str, list[Table]] = {}  # the lines that make each known as a parent
        self._names: set[str] = set()
        self._lineages = defaultdict[str, list[RunFolder]](list)  # a race's loser has only a shorter run
        for run_id in out.run_ids() if reads_runs else ():
            self._lineages[lineage_of(run_id)].append(out.run(run_id))
        self._begin()

    def _begin(self) -> None:
        self._is_old = False
        self._end: Table | None = None
        self._header: Table = {}
        self._options: Table = {}
        self._recorded: dict[str, Table] = {}  # by the settings' key
        self._keywords: dict[str, Table] = {}
        self._sources: dict[tuple[str, str | None], Table] = {}
        self._setups: dict[tuple[object, ...], Table] = {}
        self._cells: defaultdict[str, dict[str, None]] = defaultdict(dict)  # by the robot's name

    def line(self, line: Table) -> Iterator[Table]:
        kind = line["type"]
        self._is_old |= kind == "settings" or (kind == "launch" and is_old(line))
        if not self._is_old or kind == "withdrawn":
            yield line
        elif kind == "fitness":
            yield {"type": "change", "number": line["number"], "fitness": {name: line[name] for name in _FITNESS}}
        elif kind == "launch":
            self._header, self._options = line, line.pop("options", {})
            yield _header(line)
        elif kind == "settings":
            self._recorded[line["key"]] = upgrade_recorded(line["settings"])
        elif kind == "sources":
            keywords = self._keywords[line["key"][0]] = line["keywords"] or self._keywords[line["key"][0]]
            self._sources[line["key"][0], line["key"][1]] = {**line, "keywords": keywords}
        elif kind == "halving":
            if (line.get("race") or {}).get("fresh") and not self._options.get("deadline"):
                self._end = {"type": "end", "choice": None}
            yield {"type": "change", **{name: line.get(name) for name in ("number", "rung_id", "stopped", "race")}}
        elif kind == "choice":
            self._end = {"type": "end", "choice": (line["steps"], line["seeds"])}
        else:
            yield from map(dict, self._entry(line))

    def _entry(self, line: Table) -> list[Table]:
        key = line.pop("settings_key")
        made_of = self._sources.get((key, line["digest"]), {})
        folders = self._lineages[lineage_of(line["run_id"])]
        made_of = made_of or next(filter(None, map(_made_of, folders)), {})
        if made_of and key not in self._keywords:
            self._keywords[key] = made_of["keywords"]
        lines = self._lines(line, self._recorded[key], made_of, self._keywords.get(key, {}))
        self._cells[line["name"]][line["setup"]] = None
        # Its own runs go on as they began. A newcomer gets the cell, and today's rules.
        setup = lines[-3]
        facts = setup["recorded"], setup["versions"], line["body"]
        if folders and (own := as_it_started(folders[0], setup["spelt_out"], *facts)) != setup["spelt_out"]:
            line["setup"] = digest_of([setup["id"], own])
            lines.insert(-1, setup | {"id": line["setup"], "spelt_out": own})
        self._families[family_of(line["run_id"])] = [*lines[:-1], {**line, "type": "parent"}]
        return lines

    def _lines(self, entry: Table, recorded: Table, made_of: Table, keywords: Table) -> list[Table]:
        """The entry, after those that it refers to."""
        files, sources, parent = made_of.get("files", {}), entry.pop("sources"), entry.get("parent")
        robot = {path: sha256 for path, sha256 in files.items() if path.startswith(RunFolder.ROBOT)}
        others = {
            p: sha256 for p, sha256 in files.items() if p not in robot and not (parent and p.startswith("parent"))
        }
        own = {path: digest for path, digest in sources.items() if path not in recorded.get("command", path)}
        entry["sources"] = own if "{name}" in recorded.get("command", "") else {}
        task = entry.pop("task", None) or task_text(recorded, sources)
        part = entry.get("combined")
        if (key := (id(recorded), id(keywords), task, part and part["task"], *others.values())) not in self._setups:
            frozen = {path: digest for path, digest in sources.items() if path == recorded.get("reward")}
            setup = {
                "recorded": recorded,
                "task": task,
                "spelt_out": spelt_out(keywords, recorded),
                "files": others,
                "sources": {path: digest for path, digest in sources.items() if path not in frozen | entry["sources"]},
                "frozen": frozen,
                "cwd": self._header.get("cwd", "."),
                "versions": {name: v for name, v in self._header.get("versions", {}).items() if name in DECIDING},
                "part": part,
            }
            self._setups[key] = {"type": "setup", "id": digest_of(setup), **setup}
        entry["setup"], entry["body"] = self._setups[key]["id"], entry.pop("digest") or ""
        body = {"type": "body", "digest": entry["body"], "main_file": made_of.get("main_file", ""), "files": robot}
        return [*(self._parent(parent) if parent else ()), self._setups[key], body, entry]

    def _parent(self, family: str) -> list[Table]:
        """A robot's file that was trained only as a parent is in no manifest."""
        recipe, _, steps = family.partition("-")
        is_unknown = family not in self._families and self._reads_runs
        for folder in map(RunFolder, sorted(self._out.runs.glob(f"{recipe}-s*-{steps}")) if is_unknown else ()):
            if (made_of := _made_of(folder)) and (result := read_sealed(folder.result, bulky="curve")[0]):
                names = dict.fromkeys(("robot", "name", "identity"), result["name"])
                entry = {"type": "parent", **names, "seed": result["seed"], "run_id": folder.path.name, "tags": {}}
                entry |= {"planned_steps": int(steps), "digest": digest_of(made_of["files"]), "notices": []}
                recorded = self._recorded[family] = upgrade_result(result)["settings"]
                keywords = self._keywords[family] = made_of["keywords"]
                self._families[family] = self._lines(entry | {"sources": {}}, recorded, made_of, keywords)
                break
        return self._families.get(family, [])

    def last_lines(self) -> list[Table]:
        """Of the manifest that has just been read."""
        options, lines = self._options, list[Table]()
        if self._is_old:
            is_a_search = not options and self._out.search.exists() and all(map(_TRIAL.fullmatch, self._cells))
            rule = "search" if is_a_search else _RULES.get(options.get("selector", ""), "all")
            most = rule != "search" and options.get("ceilings")
            # A newcomer is trained as most robots were.
            kinds = Counter(tuple(own) for own in self._cells.values())
            usual = max(self._cells.values(), key=lambda own: kinds[tuple(own)], default={})
            terms = {
                name: options[name] for name in options.keys() & {"halving", "min_steps", "finalists", "skip_flagged"}
            }
            terms |= {"deadline": options.get("deadline"), "most": (most["steps"], most["seeds"]) if most else None}
            # `continue` for robots that were here before says nothing of how to train a newcomer.
            goes_on = any(recorded.get("steps_before") for recorded in self._recorded.values())
            goes_on |= self._header.get("command", [])[1:2] == ["continue"] and self._cells.keys() <= self._names
            cells = [] if rule == "comparison" or (goes_on and rule != "search") else list(usual)
            self._names |= self._cells.keys()
            lines.append({"type": "terms", "rule": rule, "cells": cells, "had": None, **terms})
            lines += [self._end] if self._end else []
        self._begin()
        return lines
