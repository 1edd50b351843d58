"""The runs of an output folder as they were asked for. They keep their ids, and need none of the user's robots."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.results import Result
from sweeprun.results.collection import best_run
from sweeprun.results.record import why_no_policy
from sweeprun.results.view import FolderView
from sweeprun.settings import Options
from sweeprun.settings.keywords import restored
from sweeprun.store.layout import OutputFolder, working_folder
from sweeprun.store.manifest import Entry, Manifest, read_manifests
from sweeprun.store.outcomes import fields_of
from sweeprun.store.run_ids import recipe_of
from sweeprun.store.terms import StoredSetup
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Setup
from sweeprun.task.user.sources import changed_file, hash_file

KeepFile = Callable[[str, bytes], None]


class StoredRuns:
    def __init__(self, options: Options, keep_file: KeepFile | None = None) -> None:
        self._options, self._out = options, OutputFolder(options.out)
        self._keep_file = keep_file or self._out.keep_file
        self._setups: dict[str, Setup] = {}
        self._at_hand: set[str] = set()

    @cached_property
    def manifests(self) -> list[Manifest]:
        return read_manifests(self._out, to_train=True)

    @cached_property
    def _entries(self) -> dict[tuple[str, str], Entry]:
        return {(entry.name, entry.current_run_id): entry for each in self.manifests for entry in each.entries}

    @property
    def search_cells(self) -> list[Setup]:
        searches = (each for each in reversed(self.manifests) if each.terms.rule == "search" and each.entries)
        return self.cells(next((each.terms.cells for each in searches), ()))

    def cells(self, stored: Iterable[StoredSetup]) -> list[Setup]:
        return list(map(self._setup, stored))

    def _setup(self, stored: StoredSetup) -> Setup:
        """Its working folder is the one that it had, unless that is gone."""
        if stored.id not in self._setups:
            own = fields_of(stored, StoredSetup, cwd=stored.cwd if os.path.isdir(stored.cwd) else working_folder())
            setup = Setup(**own, settings=restored(stored.spelt_out), options=self._options, is_reopened=True)
            sources = setup.code({}).sources
            gone = (path for path in sources if not (setup.settings.trainer.is_ours or os.path.exists(path)))
            if path := changed_file(sources) or next(gone, None):
                raise UsageError(
                    f"{path} is not as it was when these runs began, so new ones could not be compared with them. "
                    "Put it back, or launch the robots again."
                )
            self._setups[stored.id] = setup
        return self._setups[stored.id]

    def run_of(self, record: Result) -> Run:
        if (entry := self._entries.get((record.name, record.run_id))) is None:
            raise UsageError(f"the list of runs has lost {record.name}. Launch it again: that trains nothing twice.")
        if entry.problem:
            raise UsageError(f"{record.name} has no stored copy to use, as it is invalid. Launch it again first.")
        return self.run(entry)

    def run(self, entry: Entry) -> Run:
        if not entry.problem and not (entry.body.files and bool(entry.parent) == bool(entry.relative)):
            raise UsageError(f"the folder has no copy of {entry.name}. Launch that again from its own file.")
        setup, relative = self._setup(entry.setup), entry.relative and self.run(entry.relative)
        for path, sha256 in entry.files.items() if not entry.problem else ():
            if sha256 not in self._at_hand and not (self._out.files / sha256).is_file():
                self._keep_file(sha256, self._copy_of(entry, path, sha256).read_bytes())
            self._at_hand.add(sha256)
        return Run(**fields_of(entry, Entry, setup=setup, relative=relative)).with_seed(entry.seed)

    def _copy_of(self, entry: Entry, path: str, sha256: str) -> Path:
        """`clean` removes the stored files of which a run has its own copy."""
        for pattern in (entry.current_run_id, f"{recipe_of(entry.run_id)}-*", "*"):
            for folder in self._out.runs.glob(pattern):
                if hash_file(str(folder / path)) == sha256:
                    return folder / path
        raise UsageError(f"the folder has lost its copy of {entry.name}. Launch that again from its own file.")

    def parent_of(self, key: str, family: str | None) -> Run | None:
        """That of the latest runs under these settings, or of one family among several."""
        children = (entry for entry in reversed(self._entries.values()) if entry.setup.key == key)
        return next((self.run(e.relative) for e in children if e.relative and family in (None, e.parent)), None)

    def parent_named(self, name: str) -> Run:
        """For `--init-from`: a robot's best run, as far as it has trained."""
        records = FolderView(self._out).read()
        try:
            record = best_run(records, name)
        except SweeprunError as error:
            raise UsageError(f"--init-from: {error}") from None
        if why := why_no_policy(record):
            raise UsageError(f"--init-from: {record.name} has no policy to start from: {why}.")
        return replace(self.run_of(record), planned_steps=record.steps or 0).with_seed(record.seed)
