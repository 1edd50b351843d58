"""`sweeprun variants`: a grid or a sample of bodies, as files that carry their parameters."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweeprun.design.order import SCALED_KINDS
from sweeprun.design.workshop import require_compiling
from sweeprun.errors import InvalidRobot, SweeprunError, UsageError
from sweeprun.robot.discover import ROBOT_SUFFIXES
from sweeprun.robot.snapshot import published_files
from sweeprun.robot.tags import tags_in, with_tags
from sweeprun.store.outputs import VARIANTS, Output
from sweeprun.store.trials import Trial
from sweeprun.study.search.maker import Maker
from sweeprun.study.search.space import MOST_GRID_POINTS, Range, Space, require_a_small_grid
from sweeprun.values import is_number, listed


def _sample(space: Space, count: int, seed: int) -> Iterator[dict[str, Any]]:
    """A Latin hypercube, which covers each range evenly."""
    from scipy.stats import qmc

    if count > MOST_GRID_POINTS:
        raise UsageError(f"--sample {count:,} is over the limit of {MOST_GRID_POINTS:,}.")
    for shares in qmc.LatinHypercube(len(space), rng=seed).random(count).tolist():
        yield {
            name: each.at(share) if isinstance(each, Range) else each.values[math.floor(share * len(each.values))]
            for (name, each), share in zip(space.items(), shares, strict=True)
        }


def _grid(space: Space) -> Iterator[dict[str, Any]]:
    require_a_small_grid(space)
    for values in itertools.product(*(dimension.grid() for dimension in space.values())):
        yield dict(zip(space, values, strict=True))


def _tags(make: Maker, earlier: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A variant of a variant keeps its tags, and its factors stay those on the first file."""
    tags = {**earlier, **parameters}
    for name, change in make.changes.items():
        if change.kind in SCALED_KINDS and is_number(earlier.get(name)):
            tags[name] = float(f"{earlier[name] * parameters[name]:.12g}")
    return tags


def write_variants(make: Maker, file: str, folder: Path, sample: int | None, seed: int) -> tuple[list[Path], list[str]]:
    """Returns the files, which share their assets, and notices: why a body was left out, and what is gone."""
    output = Output(folder / VARIANTS, source=file)
    stem, tags = Path(file).name.partition(".")[0], tags_in(file)
    output.check_own_folder(*(f"[!.]*{suffix}" for suffix in ROBOT_SUFFIXES))  # a launch would take those in too
    earlier = [name for name in output.unchanged() if "/" not in name and not name.startswith("assets-")]
    is_named_alike = all(re.fullmatch(rf"{re.escape(stem)}-\d+\.xml", name) for name in earlier)
    if earlier and (output.has_the_same_source() is False or not is_named_alike):
        raise UsageError(f"{folder} holds the variants of another file, such as {earlier[0]}. Give -o a new folder.")
    if make.plain:
        require_compiling(replace(make.plain, name=file))
    points: list[Mapping[str, Any]] = list(_sample(make.space, sample, seed) if sample else _grid(make.space))
    paths, problems, written = [], [], dict[str, bytes]()
    for number, parameters in enumerate(points, 1):
        name, robot = f"{stem}-{number:0{len(str(len(points)))}}.xml", make(parameters)
        try:
            files = published_files(robot, name, "assets-")
            if any(written.get(path, data) != data for path, data in files.items()):
                files = published_files(robot, name, f"assets-{number}-")
        except InvalidRobot as error:
            problems.append(f"{Trial(0, dict(parameters)).words} is left out: {error}")
            continue
        written |= {**files, name: with_tags(files[name], _tags(make, tags, parameters))}
        paths.append(folder / name)
    if not paths:
        raise SweeprunError(f"no body could be made. {problems[0]}")
    lost = output.write(written, make.files_read(points) if output.unchanged() else ())
    if gone := [name for name in lost if name in earlier]:
        problems.append(f"These replace the earlier variants in {folder}: {listed(gone)}.")
    return paths, problems
