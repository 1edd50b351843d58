"""Dying with the launcher, however it dies.

The lifeline is a pipe whose only writer is the launcher. Unlike PR_SET_PDEATHSIG it reaches
grandchildren, and it does not fire when just the thread that started us ends.
"""

import contextlib
import ctypes
import fcntl
import os
import select
import signal
import sys
import threading

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def tie_group_to(lifeline: int) -> int | None:
    """Have our process group killed when the lifeline closes. Closing the result unties it again."""
    if sys.platform != "linux":
        threading.Thread(target=_kill_group_once_closed, args=(lifeline, None), daemon=True).start()
        return None
    # The owner belongs to the open file description, so each group needs a description of its own.
    watch = os.open(f"/proc/self/fd/{lifeline}", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(watch, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(watch, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(watch, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
    _kill_group_once_closed(lifeline, 0)
    return watch


def _kill_group_once_closed(lifeline: int, timeout: int | None) -> None:
    poller = select.poll()
    poller.register(lifeline, select.POLLIN)
    if poller.poll(timeout):
        os.killpg(0, signal.SIGKILL)


def adopt_orphans() -> None:
    """Stay the ancestor of all that we start, so that even a daemon in its own session can be found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_tree(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for member in (*process.children(recursive=True), process):
            with contextlib.suppress(psutil.Error):
                member.kill()
