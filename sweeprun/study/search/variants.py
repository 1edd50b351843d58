"""`sweeprun variants`: a grid or a sample of bodies, as files that carry their parameters."""

import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sweeprun.errors import InvalidRobot, SweeprunError, UsageError
from sweeprun.robot.discover import ROBOT_SUFFIXES
from sweeprun.robot.snapshot import published_files
from sweeprun.robot.tags import with_tags
from sweeprun.store.outputs import Output
from sweeprun.store.trials import Trial
from sweeprun.study.search.maker import Maker
from sweeprun.study.search.space import MOST_GRID_POINTS, Range, Space, require_a_small_grid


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


def write_variants(make: Maker, stem: str, folder: Path, sample: int | None, seed: int) -> tuple[list[Path], list[str]]:
    """Returns the files, and why any body was left out. They share their assets."""
    output = Output(folder / ".variants")
    output.check_own_folder(*(f"[!.]*{suffix}" for suffix in ROBOT_SUFFIXES))  # a launch would take those in too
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
        written |= {**files, name: with_tags(files[name], parameters)}
        paths.append(folder / name)
    if not paths:
        raise SweeprunError(f"no body could be made. {problems[0]}")
    output.write(written)
    return paths, problems
