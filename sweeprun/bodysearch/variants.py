"""`sweeprun variants`: a grid or a sample of bodies, as files that carry their parameters."""

import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sweeprun.bodysearch.maker import Maker
from sweeprun.bodysearch.space import MOST_GRID_POINTS, Range, Space, require_a_small_grid
from sweeprun.errors import InvalidRobot, SweeprunError, UsageError
from sweeprun.robot.snapshot import standalone_files
from sweeprun.robot.tags import with_tags
from sweeprun.store.atomic import write_files
from sweeprun.store.trials import Trial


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
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} holds other files, which a launch would take in too. Choose a new folder with -o.")
    points: list[Mapping[str, Any]] = list(_sample(make.space, sample, seed) if sample else _grid(make.space))
    paths, problems, assets = [], [], dict[str, bytes]()
    for number, parameters in enumerate(points, 1):
        name, robot = f"{stem}-{number:0{len(str(len(points)))}}.xml", make(parameters)
        try:
            files = standalone_files(robot, name, "assets-")
            if any(assets.get(path, data) != data for path, data in files.items()):
                files = standalone_files(robot, name, f"assets-{number}-")
        except InvalidRobot as error:
            problems.append(f"{Trial(0, dict(parameters)).words} is left out: {error}")
            continue
        main = with_tags(files.pop(name), parameters)
        write_files(folder, {name: main, **{path: data for path, data in files.items() if path not in assets}})
        assets |= files
        paths.append(folder / name)
    if not paths:
        raise SweeprunError(f"no body could be made. {problems[0]}")
    return paths, problems
