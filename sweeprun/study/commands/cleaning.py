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
from sweeprun.store.run_ids import family_of, is_run_id, lineage_of
from sweeprun.store.run_state import FINAL, files_are_whole, read_result, write_result


class Cleaned(NamedTuple):
    runs: int
    files: int
    size: int  # in bytes
    notes: list[str]


def _bulky_files(folder: RunFolder) -> list[Path]:
    return [path for path in (folder.model, folder.vecnormalize, *folder.checkpoints) if path.exists()]


def _run_folders(out: OutputFolder) -> list[RunFolder]:
    """The user may keep others among them."""
    return [out.run(name) for name in sorted(os.listdir(out.runs)) if is_run_id(name)]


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
    for folder in _run_folders(view.out):
        run_id = folder.path.name
        if run_id not in kept and lineage_of(run_id) not in needed and family_of(run_id) not in parents:
            yield folder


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
        folder.path.name: {hashed(path) for part in parts for path in (folder.path / part).rglob("*")}
        for folder in _run_folders(out)
    }
    spare = set[str | None]().union(*held.values())
    for manifest in read_manifests(out):
        for entry in manifest.entries:
            spare -= set(entry.files.values()) - held.get(entry.current_run_id, set())
    return [path for path in out.files.glob("*") if path.name in spare and hashed(path) == path.name]


def clean(out: OutputFolder, keep_best: int, *, dry_run: bool) -> Cleaned:
    cleaned = _clean_runs(out.open_existing(), keep_best, dry_run)
    # A launch stores again what it needs. One that begins meanwhile waits for this lock before it does.
    with holding(out.table_lock, wait=True):
        if live_launches(out):
            return cleaned._replace(notes=["A launch is running, so the robots' stored files were left alone."])
        stored = [(path, path.stat()) for path in _spare_files(out)]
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
            if state is None or state.status not in FINAL or not files_are_whole(folder, state):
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
