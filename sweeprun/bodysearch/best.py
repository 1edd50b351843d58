"""best.xml and best-front: a search's winners as files."""

import contextlib
from collections.abc import Mapping

from sweeprun.errors import InvalidRobot
from sweeprun.results.record import snapshot_of
from sweeprun.results.view import FolderView
from sweeprun.robot.snapshot import published_files
from sweeprun.robot.source import Robot
from sweeprun.store.layout import OutputFolder
from sweeprun.store.outputs import Output
from sweeprun.store.trials import read_search


def _files(out: OutputFolder, winner: Robot, front: Mapping[str, Robot]) -> dict[str, bytes]:
    files = published_files(winner, out.best.name, "best-")
    for name, robot in front.items():
        files |= {f"{out.front.name}/{name}/{path}": data for path, data in published_files(robot, "robot.xml").items()}
    return files


def write_best(out: OutputFolder, winner: Robot, front: Mapping[str, Robot]) -> None:
    """`front` is by the trials' names."""
    Output(out.best, "--out").write(_files(out, winner, front))


def check_best(out: OutputFolder) -> None:
    """Before a search writes anything: raises UsageError if a file of the user's is in its way."""
    out.check_for_a_search()
    output = Output(out.best, "--out")
    if out.best.exists() and not output.unchanged() and (search := read_search(out)) and search.winners:
        # Without a receipt, its last winners' own files show what it wrote.
        names = search.winners[-1], *(point["name"] for point in (search.conclusion or {}).get("front", ()))
        records = [record for record in FolderView(out).read() if record.name in names]
        robots = {record.name: Robot.from_path(path) for record in records if (path := snapshot_of(record))}
        with contextlib.suppress(KeyError, InvalidRobot):
            output.claim(_files(out, robots[names[0]], {name: robots[name] for name in names[1:]}))
    output.check("best-include-*.xml", "best-files/**/*", f"{out.front.name}/**/*", out.front.name)
