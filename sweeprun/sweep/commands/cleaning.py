"""`clean`: frees the space that the losers take, and keeps every score."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results.ranking import rank
from sweeprun.results.view import FolderView
from sweeprun.store.launch import live_launches
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.locks import holding
from sweeprun.store.run_ids import family_of, split_run_id
from sweeprun.store.run_state import FINAL, read_result, write_result


class Cleaned(NamedTuple):
    runs: int
    files: int
    size: int  # in bytes
    notes: list[str]


def _bulky_files(folder: RunFolder) -> list[Path]:
    return [path for path in (folder.model, folder.vecnormalize, *folder.checkpoints) if path.exists()]


def _losers(view: FolderView, keep_best: int) -> Iterator[RunFolder]:
    records = view.read()
    if view.damage:
        raise UsageError("the list of runs is damaged, so the best cannot be told. Launch them again first.")
    # Where nothing has a fitness, nothing is known to have lost.
    rankings = rank(records, records.criterion)
    rows = [row for each in rankings for row in (each.rows[:keep_best] if each.rows[0].rank else each.rows)]
    kept = {record.run_id for row in rows for record in row.records}
    # A run that has yet to finish may continue from any shorter one of its lineage.
    unfinished = [record for record in records if record.status not in (*FINAL, "stopped", "invalid")]
    needed = {record.run_id.rpartition("-")[0] for record in unfinished}
    # A child's id is made from its parent's policy, so without that its score could not be found again.
    kept |= {part for record in records for part in Path(record.settings.get("init_from") or "").parts[-2:]}
    # And a child that has yet to train needs its relative's.
    open_ids = {record.run_id for record in unfinished}
    relatives = {e.parent for manifest in view.manifests for e in manifest.entries if e.run_id in open_ids}
    for run_id in sorted(os.listdir(view.out.runs)):
        if (
            (parts := split_run_id(run_id))
            and run_id not in kept
            and parts[0] not in needed
            and family_of(run_id) not in relatives
        ):
            yield view.out.run(run_id)


def clean(out: OutputFolder, keep_best: int, *, dry_run: bool) -> Cleaned:
    cleaned = _clean_runs(out.open_existing(), keep_best, dry_run)
    stored = [(path, path.stat()) for path in out.files.iterdir()]
    # Each run has copies or links of its own, and a launch stores again what it needs. One that begins
    # meanwhile waits for this lock before it does.
    with holding(out.table_lock, wait=True):
        if live_launches(out):
            return cleaned._replace(notes=["A launch is running, so the robots' stored files were left alone."])
        for path, _ in stored if not dry_run else ():
            path.unlink(missing_ok=True)
    size = sum(status.st_size for _, status in stored if status.st_nlink == 1)
    return cleaned._replace(files=cleaned.files + len(stored), size=cleaned.size + size)


def _clean_runs(out: OutputFolder, keep_best: int, dry_run: bool) -> Cleaned:
    runs = files = size = 0
    links: Counter[int] = Counter()
    for folder in _losers(FolderView(out), keep_best):
        if not _bulky_files(folder):
            continue
        with holding(folder.lock) as is_ours:
            state = read_result(folder) if is_ours else None
            if state is None or state.status not in FINAL:
                continue
            # First, so that after a kill the score is not taken for one whose files were lost.
            if not dry_run and not state.cleaned:
                write_result(folder, replace(state, cleaned=True))
            runs += 1
            for path in _bulky_files(folder):
                status, files = path.stat(), files + 1
                links[status.st_ino] += dry_run
                size += status.st_size * (status.st_nlink <= max(1, links[status.st_ino]))
                if not dry_run:
                    path.unlink()
    return Cleaned(runs, files, size, [])
