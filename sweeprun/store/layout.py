"""The name of every file in an output folder. docs/output-folder.md says what each holds."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.store.atomic import TEMPORARY_SUFFIX, read_json, write_atomically, write_json
from sweeprun.store.locks import holding
from sweeprun.store.outputs import Output, in_the_way

FORMAT = 4
_NEXT_TO_NOTHING, _LINKED_FROM = 64 * 1024, 256 * 1024
_LAUNCH_ID = r"\d{8}T\d{6}\.\d{6}-[0-9a-f]{4}"
_OTHER_OUT = "Move it away, or choose another --out."


def refuse_newer_format(content: Mapping[str, Any], path: Path) -> None:
    version = content.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, from a newer sweeprun; this one reads up to format {FORMAT}. "
            "Upgrade sweeprun, or use another folder."
        )


def working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise UsageError("the working directory no longer exists. Change to one that does.") from None


class _File:
    """A folder's attribute. The path is made only when it is asked for, as a large sweep has many folders."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: "JobFolder", _: type) -> Path:
        return folder.path / self._name


class JobFolder:
    """Where one process finds its job and its robot, and leaves its outcome."""

    ROBOT = "robot"
    REWARD = "reward"  # the folder of the reward's file
    job = _File("job.json")
    outcome = _File("outcome.json")
    robot = _File(ROBOT)
    log = _File("log.txt")

    def __init__(self, path: Path) -> None:
        self.path = path


class RunFolder(JobFolder):
    PARENT_POLICY = "parent/policy.pth"
    PARENT_NORMALIZATION = "parent/normalization.json"
    result = _File("result.json")
    live = _File("live.json")
    spans = _File("spans.json")
    lock = _File("lock")
    model = _File("model.zip")
    vecnormalize = _File("vecnormalize.pkl")
    normalization = _File("normalization.json")
    progress = _File("progress.csv")
    stress = _File("stress.json")
    tensorboard = _File("tensorboard")
    script_output = _File("output")
    checkpoint = _File("checkpoint.npz")
    previous_checkpoint = _File("checkpoint.previous.npz")
    inherited_checkpoint = _File("checkpoint.inherited.npz")

    @property
    def checkpoints(self) -> tuple[Path, ...]:
        return self.checkpoint, self.previous_checkpoint, self.inherited_checkpoint

    def remove_leftovers(self) -> None:
        """Of a process that was killed in the middle of a write."""
        for path in (self.outcome, *self.path.glob(f".*{TEMPORARY_SUFFIX}")):
            path.unlink(missing_ok=True)


class EvaluationFolder(RunFolder):
    """A scratch folder, in which a run's policy is played again."""

    def outcome_of(self, variant: int) -> Path:
        return self.path / f"outcome-{variant}.json"


class OutputFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path("" if os.path.isabs(path := os.path.expanduser(path)) else working_folder(), path)
        self.marker = self.path / "sweeprun.json"
        self.table = self.path / "results.csv"
        self.table_lock = self.path / "launches" / "results.csv.lock"
        self.launches = self.path / "launches"
        self.search, self.search_lock = self.path / "search.json", self.launches / "search.lock"
        self.search_changes, self.search_files = self.path / "search.jsonl", self.path / "search-files"
        self.dropped = self.path / "dropped.txt"
        self.best, self.front = self.path / "best.xml", self.path / "best-front"
        self.runs = self.path / "runs"
        self.checks = self.path / "checks"
        self.files = self.path / "files"

    def check_format(self) -> None:
        refuse_newer_format(read_json(self.marker) or {}, self.path)

    def holds_a_sweep(self) -> bool:
        return (read_json(self.marker) or {}).keys() == {"format"} or bool(self.manifests())

    def open_existing(self) -> "OutputFolder":
        self.check_format()
        if not (self.holds_a_sweep() and self.launches.is_dir()):
            raise UsageError(f"{self.path} holds no sweep. Give the folder that --out named at the launch.")
        return self

    def create(self) -> None:
        """Raises UsageError, and writes nothing, if a file of the user's has a name that a sweep needs."""
        folders = self.launches, self.runs, self.checks, self.files
        try:
            self.check_format()
            taken = _first_taken(self.marker, self.table, self.dropped, self.search, *folders)
            if taken and not self.holds_a_sweep():  # asked last, since another launch may be making it just now
                raise in_the_way(taken, _OTHER_OUT)
            self.path.mkdir(parents=True, exist_ok=True)
            if read_json(self.marker) != {"format": FORMAT}:  # so that an earlier release leaves it alone
                write_json(self.marker, {"format": FORMAT})
            for folder in folders:
                folder.mkdir(exist_ok=True)
            with holding(self.table_lock, wait=True):
                self.table_output().check()
        except OSError as error:
            raise UsageError(f"cannot write to {self.path}: {error.strerror}. Choose another --out.") from None

    def table_output(self) -> Output:
        """For whoever holds the table's lock."""
        table = Output(self.table, "--out")
        table.set_aside(lambda data: data.startswith(b"name,seed,status,"))
        return table

    def check_for_a_search(self) -> None:
        if not self.search.exists() and (taken := _first_taken(self.search_changes, self.search_files)):
            raise in_the_way(taken, _OTHER_OUT)

    def dropped_names(self) -> set[str]:
        """The robots that `sweeprun stop NAME` has dropped."""
        try:
            return set(self.dropped.read_text(errors="surrogateescape").split("\n")) - {""}
        except OSError:
            return set()

    def is_full(self) -> bool:
        try:
            usage = shutil.disk_usage(self.path)
        except OSError:
            return False
        return usage.free < _NEXT_TO_NOTHING < usage.total

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.runs / run_id)

    def run_ids(self) -> list[str]:
        """The user may keep other folders among the runs'."""
        return sorted(path.name for path in self.runs.glob("*") if re.fullmatch(r"[0-9a-f]{16}-s\d+-\d+", path.name))

    def findings(self, key: str) -> Path:
        return self.checks / f"{key}.json"

    def check_folder(self, key: str, launch_id: str) -> JobFolder:
        return JobFolder(self.checks / f"{key}.{launch_id}")

    def check_folders(self) -> list[tuple[Path, str]]:
        """Each with the id of the launch that works in it."""
        named = (re.fullmatch(rf"[0-9a-f]{{16}}\.({_LAUNCH_ID})", name) for name in os.listdir(self.checks))
        return [(self.checks / match[0], match[1]) for match in named if match]

    def manifest(self, launch_id: str) -> Path:
        return self.launches / f"{launch_id}.jsonl"

    def manifests(self) -> list[Path]:
        """Oldest first."""
        return sorted(path for path in self.launches.glob("*.jsonl") if re.fullmatch(_LAUNCH_ID, path.stem))

    def launch_lock(self, launch_id: str) -> Path:
        return self.launches / f"{launch_id}.lock"

    def stop_request(self, launch_id: str) -> Path:
        return self.launches / f"{launch_id}.stop"

    def launch_log(self, launch_id: str) -> Path:
        return self.launches / f"{launch_id}.log"

    def keep_file(self, sha256: str, data: bytes) -> None:
        """Store a robot's file under its hash: once, however many robots share it."""
        path = self.files / sha256
        # Format 1 linked small files too, so that an edit to a run's copy would change this one.
        if not (path.is_file() and path.read_bytes() == data) or (
            len(data) < _LINKED_FROM and path.stat().st_nlink > 1
        ):
            write_atomically(path, data)

    def place_files(self, files: Mapping[str, str], folder: Path) -> None:
        for name, sha256 in files.items():
            place_stored(self.files / sha256, folder / name)


def _first_taken(*paths: Path) -> Path | None:
    """One that is a file, or else something in one that is a folder."""
    inside = (min(path.iterdir(), default=None) if path.is_dir() else path for path in paths if os.path.lexists(path))
    return next(filter(None, inside), None)


@lru_cache(maxsize=1024)
def _is_intact(path: Path, *stamp: int) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == path.name


def place_stored(source: Path, target: Path) -> None:
    """`source` is named after its hash. A small file is copied. A large one is shared, read-only and checked."""
    status = source.stat()
    if not _is_intact(source, status.st_ino, status.st_mtime_ns, status.st_size):
        raise OSError(f"the stored copy of {target.name} has been edited. Launch again to restore it")
    if is_shared := status.st_size >= _LINKED_FROM:
        with contextlib.suppress(PermissionError):  # it may be another user's
            source.chmod(0o444)
    link_or_copy(source, target, copy=not is_shared)


def link_or_copy(source: Path, target: Path, *, copy: bool = False) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # not every file system has hard links
        if not copy:
            os.link(source, target)
    if not target.exists():
        shutil.copyfile(source, target)
