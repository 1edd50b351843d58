"""`compare`: the final of a race, for robots that the user picks."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.results import Result, Results
from sweeprun.results.lookup import best_of, find_runs
from sweeprun.results.view import FolderView
from sweeprun.robot.source import Robot, as_robot
from sweeprun.settings import OPTION_NAMES, RACE_SEEDS, SETTING_NAMES, Options, Settings, check_names, split_keywords
from sweeprun.settings.keywords import merge_keywords
from sweeprun.store.layout import OutputFolder
from sweeprun.sweep.planning.stored import stored_robot


def prepare_comparison(given: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[list[Robot], Settings, Options]:
    """Each is a name in the output folder, whose stored copy and settings are used, or else a robot."""
    keywords = {"seeds": RACE_SEEDS, **check_names(keywords, SETTING_NAMES + OPTION_NAMES)}
    for name in keywords.keys() & {"race", "halving", "shard", "deadline"}:
        raise UsageError(f"a comparison trains every seed in full, so it does not take {name}.")
    for each in given:
        if (
            isinstance(each, str | os.PathLike)
            and not str(each).lstrip().startswith("<")
            and OutputFolder(each).launches.is_dir()
        ):
            raise UsageError(f"{each} is an output folder, and no robot. To see folders together: sweeprun results A B")
    out = OutputFolder(keywords.get("out", Options.out))
    known = FolderView(out.open_existing()).read() if out.launches.is_dir() else Results([])
    named = [_trained(known, each) for each in given]
    own = {name: value for name, value in keywords.items() if name in SETTING_NAMES}
    if "seed" not in own:
        own["seed"] = _first_fresh_seed(known, {record.name for record in named if record})
    stored = [stored_robot(out, record) if record else None for record in named]
    # A new body is trained as the one that it is compared with was.
    model = next((each.settings for each in stored if each), {})
    robots = [each or as_robot(body) for each, body in zip(stored, given, strict=True)]
    robots = [
        replace(robot, settings=merge_keywords(robot.settings if each else merge_keywords(model, robot.settings), own))
        for robot, each in zip(robots, stored, strict=True)
    ]
    _, options = split_keywords({name: value for name, value in keywords.items() if name not in own})
    if not options.names_a_ranking and any(named):
        if not known.criterion.fitness.names:
            raise UsageError(f"this folder is ranked by {known.rank_by}, a Python function. Give rank_by.")
        options = replace(options, rank_by=known.criterion.fitness, allow=options.allow or known.criterion.allow)
    return robots, Settings(), options


def _trained(known: Results, name: Any) -> Result | None:
    if isinstance(name, Result):
        return best_of(find_runs(known, name.run_id, None), known.criterion)
    if not isinstance(name, str | os.PathLike) or (text := os.fspath(name)).lstrip().startswith("<"):
        return None
    is_name = any(text in (record.name, record.run_id) for record in known)
    if not is_name and os.path.isdir(text):
        raise UsageError(f"{text} is a folder. Give two robots, each as a file or as a name in the output folder.")
    if not is_name and (os.path.exists(text) or not known):
        return None
    record = best_of(find_runs(known, text, None), known.criterion)
    if record.combined:
        raise UsageError(f"{record.name} is ranked over several tasks. Launch its job file with --race instead.")
    return record


def _first_fresh_seed(known: Results, names: set[str]) -> int:
    """Past all that may have led to this comparison. Its own seeds do not count, so that it can be run again."""
    chosen_by = [record for record in known if not (record.race and record.race.get("compared"))]
    own = [record.seed for record in chosen_by if record.name in names]
    return 1 + max([*own, *(record.seed for record in chosen_by if len(names) < 2)], default=-1)
