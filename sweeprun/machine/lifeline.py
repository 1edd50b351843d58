"""Dying with the launcher, however it dies.

The lifeline is a pipe whose only writer is the launcher. Unlike PR_SET_PDEATHSIG it reaches
grandchildren, and it does not fire when just the thread that started us ends. Each process group has
a pipe of its own: before Linux 5.6, closing any end of a shared one signals all who watch it.
"""

import ctypes
import fcntl
import os
import select
import signal
import sys
import threading

_PR_SET_CHILD_SUBREAPER = 36


def tie_group_to(lifeline: int) -> None:
    """Have our process group killed when the lifeline closes."""
    if sys.platform != "linux":
        threading.Thread(target=_kill_group_once_closed, args=(lifeline, None), daemon=True).start()
        return
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
    _kill_group_once_closed(lifeline, 0)


def untie(lifeline: int) -> None:
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_NONBLOCK)


def _kill_group_once_closed(lifeline: int, timeout: int | None) -> None:
    poller = select.poll()
    poller.register(lifeline, select.POLLIN)
    if poller.poll(timeout):
        os.killpg(0, signal.SIGKILL)


def adopt_orphans() -> None:
    """Stay the ancestor of all that we start, so that even a daemon in its own session can be found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
