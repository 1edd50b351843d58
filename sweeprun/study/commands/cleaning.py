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
from sweeprun.store.manifest import read_manifests
from sweeprun.store.outputs import hash_of
from sweeprun.store.run_ids import family_of, lineage_of
from sweeprun.store.run_state import FINAL, files_are_whole, read_result, write_result


class Cleaned(NamedTuple):
    runs: int
    files: int
    size: int  # in bytes
    notes: list[str]


def _losers(view: FolderView, keep_best: int) -> Iterator[RunFolder]:
    records = view.read()
    if view.damage:
        raise UsageError("the list of runs is damaged, so the best cannot be told. Launch them again first.")
    # Where nothing has a fitness, nothing is known to have lost.
    rankings = rank(records, records.criterion)
    rows = [row for each in rankings for row in (each.rows[:keep_best] if each.rows[0].rank else each.rows)]
    kept = {record.run_id for row in rows for record in row.records}
    # A run that has yet to finish may continue from any shorter one of its lineage.
    unfinished = [record.run_id for record in records if record.status not in (*FINAL, "stopped", "invalid")]
    # So may the next stage of a deadline.
    staged = [entry.run_id for manifest in view.manifests if manifest.is_between_stages for entry in manifest.entries]
    needed = {lineage_of(run_id) for run_id in (*unfinished, *staged)}
    # A child's id is made from its parent's policy, so without that its score could not be found again.
    kept |= {part for record in records for part in Path(record.settings.get("init_from") or "").parts[-2:]}
    parents = {entry.parent for manifest in view.manifests for entry in manifest.entries}
    for run_id in view.out.run_ids():
        if run_id not in kept and lineage_of(run_id) not in needed and family_of(run_id) not in parents:
            yield view.out.run(run_id)


def _spare_files(out: OutputFolder) -> list[Path]:
    """The stored files of which a run has its own copy, and which no run that lacks one will ask for."""
    by_inode: dict[tuple[int, int], str | None] = {}

    def hashed(path: Path) -> str | None:
        status = path.lstat()
        if (inode := (status.st_dev, status.st_ino)) not in by_inode:
            by_inode[inode] = hash_of(path)
        return by_inode[inode]

    parts = RunFolder.ROBOT, RunFolder.REWARD, Path(RunFolder.PARENT_POLICY).parent
    held = {
        run_id: {hashed(path) for part in parts for path in (out.run(run_id).path / part).rglob("*")}
        for run_id in out.run_ids()
    }
    spare = set[str | None]().union(*held.values())
    for manifest in read_manifests(out):
        for entry in manifest.entries:
            spare -= set(entry.files.values()) - held.get(entry.current_run_id, set())
    return [path for path in out.files.glob("*") if path.name in spare and hashed(path) == path.name]


def clean(out: OutputFolder, keep_best: int, *, dry_run: bool) -> Cleaned:
    runs, removed, notes = 0, list[os.stat_result](), []

    def remove(paths: list[Path]) -> None:
        for path in paths:
            removed.append(path.stat())
            if not dry_run:
                path.unlink()

    for folder in _losers(FolderView(out.open_existing()), keep_best):
        with holding(folder.lock) as is_ours:
            bulky = [path for path in (folder.model, folder.vecnormalize, *folder.checkpoints) if path.exists()]
            state = read_result(folder) if is_ours and bulky else None
            if state and state.status in FINAL and files_are_whole(folder, state):
                # First, so that after a kill the score is not taken for one whose files were lost.
                if not dry_run and not state.cleaned:
                    write_result(folder, replace(state, cleaned=True))
                remove(bulky)
                runs += 1
    # A launch stores again what it needs. One that begins meanwhile waits for this lock before it does.
    with holding(out.table_lock, wait=True):
        if live_launches(out):
            notes.append("A launch is running, so the robots' stored files were left alone.")
        else:
            remove(_spare_files(out))
    # A file's space is freed with its last link.
    links, first = Counter(each.st_ino for each in removed), {each.st_ino: each for each in reversed(removed)}
    size = sum(each.st_size for inode, each in first.items() if links[inode] >= each.st_nlink)
    return Cleaned(runs, len(removed), size, notes)
