"""`compare`: the final of a race, for robots that the user picks."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.results import Result, Results
from sweeprun.results.collection import best_run
from sweeprun.results.view import FolderView
from sweeprun.robot.reading import READING_NAMES
from sweeprun.robot.source import as_robot, is_xml_text
from sweeprun.settings import OPTION_NAMES, SETTING_NAMES, check_names, split_keywords
from sweeprun.settings.keywords import RACE_SEEDS
from sweeprun.store.layout import OutputFolder
from sweeprun.study.errands import Errand, terms_of
from sweeprun.study.planning.setups import Cells
from sweeprun.study.planning.stored import StoredRuns


def comparison(given: Sequence[Any], keywords: Mapping[str, Any]) -> Errand:
    """Each is a name in the output folder, whose stored copy and settings are used, or else a robot."""
    keywords = {"seeds": RACE_SEEDS, **check_names(keywords, SETTING_NAMES + OPTION_NAMES)}
    for name in keywords.keys() & {"race", "halving", "shard", "deadline"}:
        raise UsageError(f"a comparison trains every seed in full, so it does not take {name}.")
    for each in given:
        if isinstance(each, str | os.PathLike) and not is_xml_text(str(each)) and OutputFolder(each).launches.is_dir():
            raise UsageError(f"{each} is an output folder, and no robot. To see folders together: sweeprun results A B")
    own = {name: value for name, value in keywords.items() if name in SETTING_NAMES}
    _, options = split_keywords({name: value for name, value in keywords.items() if name not in own})
    out = OutputFolder(options.out)
    known = FolderView(out.open_existing()).read() if out.launches.is_dir() else Results([])
    named = [_trained(known, each) for each in given]
    own.setdefault("seed", _first_fresh_seed(known, {record.name for record in named if record}))
    if not options.names_a_ranking and any(named):
        if not known.criterion.fitness.names:
            raise UsageError(f"this folder is ranked by {known.rank_by}, a Python function. Give rank_by.")
        options = replace(options, rank_by=known.criterion.fitness, allow=options.allow or known.criterion.allow)
    # Those that are named have been read already.
    reading = {name: own.pop(name) for name in READING_NAMES if name in own}
    if all(named) and (idle := reading.keys() - {"package"}):
        raise UsageError(f"these robots are compared as they were built. For another --{min(idle)}, give their files.")
    firsts = list(map(StoredRuns(options).run_of, filter(None, named)))
    for name in own.keys() & {"motors", "init_from"} if firsts else ():
        raise UsageError(f"{firsts[0].name} is compared as it was built and begun. For another {name}, give its file.")
    firsts = [run.under(run.setup.but(**own)) for run in firsts]
    stored = [run.with_seed(run.setup.settings.seed + n) for run in firsts for n in range(run.setup.settings.seeds)]
    robots = [as_robot(each).read_with(reading) for each, record in zip(given, named, strict=True) if not record]
    if robots and firsts and firsts[0].setup.settings.steps_before:
        raise UsageError(f"{firsts[0].name} was trained on by `continue`. Enter the other with `continue --add`.")
    # A new body is trained as the one that it is compared with was.
    if firsts:
        cells = Cells.like([firsts[0].setup])
    else:
        cells = Cells.asked_for(split_keywords({**own, "out": options.out})[0], options)
    return Errand(options, terms_of(options, rule="comparison"), stored, robots, cells)


def _trained(known: Results, name: Any) -> Result | None:
    if isinstance(name, Result):
        return best_run(known, name.run_id)
    if not isinstance(name, str | os.PathLike) or is_xml_text(text := os.fspath(name)):
        return None
    is_name = any(text in (record.name, record.run_id) for record in known)
    if not is_name and os.path.isdir(text):
        raise UsageError(f"{text} is a folder. Give two robots, each as a file or as a name in the output folder.")
    if not is_name and (os.path.exists(text) or not known):
        return None
    record = best_run(known, text)
    if record.combined:
        raise UsageError(f"{record.name} is ranked over several tasks. Launch its job file with --race instead.")
    return record


def _first_fresh_seed(known: Results, names: set[str]) -> int:
    """Past all that may have led to this comparison. Its own seeds do not count, so that it can be run again."""
    chosen_by = [record for record in known if not (record.race and record.race.get("compared"))]
    own = [record.seed for record in chosen_by if record.name in names]
    return 1 + max([*own, *(record.seed for record in chosen_by if len(names) < 2)], default=-1)
