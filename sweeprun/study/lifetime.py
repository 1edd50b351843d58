"""A launcher that its owner never closes still finishes its runs, and then lets its processes go."""

import atexit
import multiprocessing.util
import os
import sys
import threading
import weakref

from sweeprun.study.launcher import Launcher

_open: set[Launcher] = set()
_hooked_in: set[int] = set()


def close_after(owner: object, launcher: Launcher) -> None:
    """When the owner is collected, or else when the process ends."""
    if os.getpid() not in _hooked_in:
        _hooked_in.add(os.getpid())
        atexit.register(_close_all)
        multiprocessing.util.Finalize(None, _close_all, exitpriority=0)  # its workers skip atexit
    _open.add(launcher)
    weakref.finalize(owner, _close_soon, launcher).atexit = False


def close(launcher: Launcher) -> None:
    try:
        launcher.close()
    finally:
        _open.discard(launcher)


def _close_soon(launcher: Launcher) -> None:
    # The collector may run on any thread, the scheduler's included.
    if launcher in _open:
        threading.Thread(target=close, args=(launcher,), daemon=True).start()


def _close_all() -> None:
    for launcher in list(_open):
        if getattr(sys, "last_value", None) is not None:
            launcher.halt("the script ended on an exception.")
        close(launcher)


os.register_at_fork(after_in_child=_open.clear)
