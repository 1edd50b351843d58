"""Stopping the launches of an output folder from outside."""

import time

from sweeprun.errors import SweeprunError
from sweeprun.results.collection import find_runs
from sweeprun.results.view import FolderView
from sweeprun.store.launch import live_launches
from sweeprun.store.layout import OutputFolder
from sweeprun.study.search.conclusion import follow_the_leader

_PATIENCE_S = 30.0


def stop_launches(out: OutputFolder) -> int:
    """Asks through a file, which unlike a signal reaches other hosts and cannot hit a reused pid."""
    asked = set(live_launches(out))
    for launch_id in asked:
        out.stop_request(launch_id).touch()
    deadline = time.monotonic() + _PATIENCE_S
    while asked.intersection(live_launches(out)):
        if time.monotonic() > deadline:
            raise SweeprunError(f"the sweep has not ended after {_PATIENCE_S:.0f} s. Is its launcher suspended?")
        time.sleep(0.1)
    return len(asked)


def drop_robot(out: OutputFolder, name: str) -> str:
    """For good: it has no rank, and no launch into this folder trains it again. Returns its name there."""
    name = find_runs(FolderView(out).read(), name)[0].name
    is_unended = out.dropped.exists() and out.dropped.read_bytes()[-1:] not in (b"", b"\n")  # as editors leave it
    with out.dropped.open("a", errors="surrogateescape") as names:
        names.write("\n" * is_unended + f"{name}\n")
    follow_the_leader(out)
    return name
