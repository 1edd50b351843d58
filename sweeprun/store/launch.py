"""One launch's hold on an output folder: its lock, which shows that it is alive, and its manifest."""

import contextlib
import shutil
from typing import Any

from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import is_locked, try_lock
from sweeprun.store.manifest import ManifestWriter, new_launch_id


def live_launches(out: OutputFolder) -> list[str]:
    return [path.stem for path in out.manifests() if is_locked(out.launch_lock(path.stem))]


class OpenLaunch:
    def __init__(self, out: OutputFolder, ranking: dict[str, Any], command: list[str] | None) -> None:
        self._out, self.id = out, new_launch_id()
        out.create()
        for folder, launch_id in out.check_folders():
            if not is_locked(out.launch_lock(launch_id)):  # left by a launcher that was killed
                shutil.rmtree(folder, ignore_errors=True)
        self._lock = try_lock(out.launch_lock(self.id))
        try:
            self.manifest = ManifestWriter(out.manifest(self.id), ranking, command)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._lock:
            self._lock.release()
        for path in (self._out.stop_request(self.id), self._out.launch_lock(self.id)):
            with contextlib.suppress(OSError):
                path.unlink()
