"""One launch's hold on an output folder: its lock, which shows that it is alive, and its manifest."""

import contextlib
import json
import shutil
import socket

from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import is_locked, try_lock
from sweeprun.store.manifest import Guard, ManifestWriter, new_launch_id
from sweeprun.store.terms import RankedBy


def live_launches(out: OutputFolder) -> list[str]:
    return [path.stem for path in out.manifests() if is_locked(out.launch_lock(path.stem))]


def _has_died(out: OutputFolder, launch_id: str) -> bool:
    """Some file systems show a lock only on the host that holds it."""
    host = here = socket.gethostname()
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError), out.manifest(launch_id).open("rb") as file:
        host = json.loads(file.readline())["host"]
    return not out.launch_lock(launch_id).exists() or (host == here and not is_locked(out.launch_lock(launch_id)))


class OpenLaunch(ManifestWriter):
    def __init__(self, out: OutputFolder, ranked_by: RankedBy, command: list[str] | None, guard: Guard) -> None:
        self._out, self.id = out, new_launch_id()
        out.create()
        for folder, launch_id in out.check_folders():
            if _has_died(out, launch_id):
                shutil.rmtree(folder, ignore_errors=True)
        self._lock = try_lock(out.launch_lock(self.id))
        try:
            super().__init__(out.manifest(self.id), ranked_by, command, guard)
            if cleaning := try_lock(out.table_lock, wait=True):  # `clean` holds it while it empties files/
                cleaning.release()
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._lock:
            self._lock.release()
        for path in (self._out.stop_request(self.id), self._out.launch_lock(self.id)):
            with contextlib.suppress(OSError):
                path.unlink()
