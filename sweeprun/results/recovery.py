"""The runs that a damaged manifest no longer lists."""

import os
from collections.abc import Sequence

from sweeprun.store.atomic import digest_of
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import Entry, Manifest
from sweeprun.store.run_ids import split_run_id
from sweeprun.store.run_state import read_result
from sweeprun.values import listed, plural


def recover(out: OutputFolder, manifests: Sequence[Manifest]) -> tuple[list[Entry], str | None]:
    """Entries made from the runs' own results, and what the user should be told. Nothing, in a sound folder."""
    damaged = [out.manifest(each.launch_id).name for each in manifests if each.is_damaged]
    if manifests and not damaged:
        return [], None
    listed_lineages = {entry.run_id.rpartition("-")[0] for each in manifests for entry in each.entries}
    found: dict[str, Entry] = {}
    unlisted = filter(None, map(split_run_id, os.listdir(out.runs) if out.runs.is_dir() else ()))
    # Of a lineage, the longest stands for all.
    for lineage, steps in sorted(each for each in unlisted if each[0] not in listed_lineages):
        state = read_result(out.run(run_id := f"{lineage}-{steps}"))
        if state and state.name and state.settings and state.seed is not None:
            key = digest_of(state.settings)[:12]
            found[lineage] = Entry(state.name, state.name, lineage, state.seed, key, state.settings, steps, run_id)
    if not damaged and not found:
        return [], None
    what = f"Part of {listed(damaged)} in {out.launches} cannot be read" if damaged else f"{out.launches} is empty"
    return list(found.values()), (
        f"{what}, so robots may be missing here. {plural(len(found), 'run')} could be recovered from their own "
        "folders, without their tags. The same launch command lists them all again, and reuses what has finished."
    )
