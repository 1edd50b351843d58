"""Writing among the user's own files. A file is replaced or removed only if a receipt shows that sweeprun wrote it.

A receipt holds the hashes of one output's files, by their relative paths. It lies beside them, so it moves with them.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sweeprun.errors import UsageError
from sweeprun.store.atomic import digest_of, read_json, write_atomically, write_json

RECEIPTS = ".sweeprun-receipts"
VARIANTS = ".variants"  # in place of a main file, for a folder of them
_SOURCE = "/source"  # in a receipt, where no file can have this name
Receipt = dict[str, list[str]]


def hash_of(path: Path) -> str | None:
    """None for all but a plain file that can be read."""
    if path.is_symlink() or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def in_the_way(path: Path, advice: str) -> UsageError:
    return UsageError(f"{path} is in the way: sweeprun cannot show that it wrote that as it is now. {advice}")


class Output:
    """A file that a command writes, with those that belong to it, such as a robot's meshes."""

    def __init__(self, main: Path, option: str = "-o", source: str | Path | None = None) -> None:
        """`source` is the robot's file that it is made from."""
        self.main, self._folder = main, main.parent
        self._receipt = self._folder / RECEIPTS / digest_of(main.name)[:16]
        self._advice = f"Move it away, or choose another {option}."
        # Both paths, so that it is still known after the folder has moved, with the source or without.
        paths = (real := os.path.realpath(source), os.path.relpath(real, self._folder.resolve())) if source else ()
        self._source = [digest_of(os.fsencode(path).hex())[:16] for path in paths]

    @property
    def has_a_receipt(self) -> bool:
        return self._receipt.exists()

    def has_the_same_source(self) -> bool | None:
        """As when it was last written. None if its receipt does not say."""
        earlier = (read_json(self._receipt) or {}).get(_SOURCE)
        return any(each in earlier for each in self._source) if isinstance(earlier, list) else None

    def unchanged(self) -> dict[str, str]:
        """Its files that are still as they were written, with their hashes."""
        written = _read(self._receipt).items()
        return {name: now for name, hashes in written if (now := hash_of(self._folder / name)) and now in hashes}

    def check(self, *patterns: str) -> None:
        """Before slow work: raises UsageError if a file that it had, or one that matches, is not its own."""
        ours = self.unchanged()
        found = [path for pattern in patterns for path in sorted(self._folder.glob(pattern)) if not path.is_dir()]
        for name in (self.main.name, *_read(self._receipt), *(str(path.relative_to(self._folder)) for path in found)):
            if name not in ours:
                self._require_vacant(name)

    def check_own_folder(self, *patterns: str) -> None:
        """For an output that is a whole folder, which must be empty the first time."""
        self.check(*patterns)
        others = sorted(path for path in self._folder.glob("*") if path.name != RECEIPTS)
        if others and not self.has_a_receipt:
            raise UsageError(f"{self._folder} holds other files, such as {others[0].name}. Give -o a new folder.")

    def write(self, files: Mapping[str, bytes] | bytes, inputs: Iterable[str | Path] = ()) -> list[str]:
        """By their paths from the main file's folder. Those that it had last time and no longer needs are removed.

        Raises UsageError, and writes nothing, if that would change a file of the user's or of another output, or one
        of the command's `inputs`. Returns the earlier files that were replaced or removed.
        """
        files = {self.main.name: files} if isinstance(files, bytes) else files
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        ours, others = self.unchanged(), self._of_other_outputs()
        changed = [name for name in files if (ours.get(name) or hash_of(self._folder / name)) != hashes[name]]
        lost = sorted((ours.keys() & changed) | (ours.keys() - files.keys() - others.keys()))
        read = {os.path.realpath(path) for path in inputs}
        for path in (self._folder / name for name in (*changed, *lost)):
            if os.path.realpath(path) in read:
                raise UsageError(f"{path} is one of the robot's own files. Choose another place for the result.")
        for name in changed:
            if name in others and os.path.lexists(self._folder / name):
                raise UsageError(f"{self._folder / name} is a part of another result there. {self._advice}")
            if name not in ours:
                self._require_vacant(name)
        # A file of the user's that has the right content already stays the user's.
        receipt = {name: [now] for name, now in ours.items()}
        for name in [*changed, *(name for name in files if hashes[name] in others.get(name, ()))]:
            receipt.setdefault(name, []).append(hashes[name])
        self._keep(receipt)  # first, and with the old hashes too, so that it is true after a kill at any moment
        for name in sorted(changed, key=lambda name: name == self.main.name):  # which names the others
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._folder / name, files[name], durable=False)
        if spare := ours.keys() - files.keys():
            self._remove(spare - others.keys())
            self._keep({name: [hashes[name]] for name in files if name in receipt})
        return lost

    def claim(self, files: Mapping[str, bytes]) -> None:
        """Where there is no receipt: what sweeprun is known to have written, worked out again."""
        if not self.has_a_receipt:
            self._keep({name: [hashlib.sha256(data).hexdigest()] for name, data in files.items()})

    def set_aside(self, looks_like_ours: Callable[[bytes], bool]) -> None:
        """Where there is no receipt, a file that looks like sweeprun's may still hold edits. It gets another name."""
        if not self.has_a_receipt and (now := hash_of(self.main)) and looks_like_ours(self.main.read_bytes()):
            self.main.replace(self.main.with_stem(f"{self.main.stem}.earlier-{now[:8]}"))

    def _require_vacant(self, name: str) -> None:
        path = self._folder / name
        # An empty file holds nothing to lose, and is what `mktemp` or a power cut leaves.
        if path.is_symlink() or (path.exists() and (not path.is_file() or path.stat().st_size)):
            raise in_the_way(path, self._advice)
        if file := next((each for each in path.parents if os.path.lexists(each) and not each.is_dir()), None):
            raise in_the_way(file, self._advice)

    def _of_other_outputs(self) -> Receipt:
        receipts = (_read(path) for path in self._receipt.parent.glob("[!.]*") if path != self._receipt)
        return {name: hashes for receipt in receipts for name, hashes in receipt.items()}

    def _keep(self, receipt: Receipt) -> None:
        self._receipt.parent.mkdir(parents=True, exist_ok=True)
        write_json(self._receipt, receipt | ({_SOURCE: self._source} if self._source else {}))

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # it holds other files
                for folder in Path(name).parents[:-1]:
                    (self._folder / folder).rmdir()


def _read(path: Path) -> Receipt:
    """A receipt may come with a folder from anywhere, so it speaks only of what lies in that folder."""
    return {
        name: hashes
        for name, hashes in (read_json(path) or {}).items()
        if isinstance(hashes, list) and not os.path.isabs(name) and ".." not in Path(name).parts
    }
