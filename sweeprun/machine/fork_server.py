"""The fork server: it imports and warms a job's module once, then forks a process for each job."""

import contextlib
import gc
import importlib
import json
import os
import selectors
import signal
import socket
import sys
from pathlib import Path
from typing import Any, NoReturn

import psutil

from sweeprun.machine import child, lifeline
from sweeprun.machine.cgroups import read_text
from sweeprun.machine.interpreter import python_command

MAX_MESSAGE_BYTES = 65536


class ForkServer:
    def __init__(self, module: str, requests: socket.socket, events: socket.socket, lifeline_fd: int) -> None:
        self._module = module
        self._requests = requests
        self._events = events
        self._lifeline = lifeline_fd
        self._keys: dict[int, str] = {}
        self._forks = False
        self._signals: tuple[int, ...] = ()

    def _tell(self, kind: str, **fields: Any) -> None:
        child.send(self._events, {"type": kind, "module": self._module, "server": os.getpid(), **fields})

    def warm(self) -> None:
        # macOS's system libraries are not safe to use after a fork.
        why_not = self._import() if sys.platform == "linux" else "this system is not Linux"
        if why_not:
            self._notify(f"Forking is off, because {why_not}. Each run starts a new Python, which takes seconds.")
        self._forks = not why_not
        self._tell("ready")

    def _notify(self, text: str) -> None:
        self._tell("notice", text=text)

    def _import(self) -> str | None:
        """Returns why this process must not be forked."""
        lifeline.tie_group_to(self._lifeline)
        gc.disable()  # it would scan torch's heap again and again as that grows
        module, *word = self._module.split(":", 1)
        importlib.import_module(module).warm(self._notify, *word)
        gc.freeze()  # or the collector's writes would make each fork copy the whole heap
        gc.enable()
        lifeline.untie(self._lifeline)
        # A fork would inherit the locks of other threads, but not the threads that release them.
        if others := [task for task in Path("/proc/self/task").iterdir() if task.name != str(os.getpid())]:
            return f"a library has started a thread ({', '.join(sorted({read_text(t / 'comm') for t in others}))})"
        return "SWEEPRUN_START is fresh" if os.environ.get("SWEEPRUN_START") == "fresh" else None

    def serve(self) -> None:
        self._signals = woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        selector = selectors.PollSelector()  # `select` takes no descriptor above 1,023
        for descriptor in (self._requests.fileno(), woken, self._lifeline):
            selector.register(descriptor, selectors.EVENT_READ)
        while True:
            readable = [key.fd for key, _ in selector.select()]
            if self._lifeline in readable:
                return
            if woken in readable:
                os.read(woken, 4096)
                self._reap()
            if self._requests.fileno() in readable:
                message, (log, own_lifeline), _, _ = socket.recv_fds(self._requests, MAX_MESSAGE_BYTES, 2)
                self._start(json.loads(message), log, own_lifeline)

    def _start(self, request: dict[str, Any], log: int, own_lifeline: int) -> None:
        request.update(module=self._module, shared_memory=child.peak_rss() if self._forks else 0)
        try:
            pid = os.fork()
        except OSError as error:
            os.write(log, f"OSError: could not start a process: {error.strerror}. See `ulimit -u`\n".encode())
            self._tell("exited", key=request["key"], status=1)
        else:
            if pid == 0:
                self._become(request, log, own_lifeline)
            self._keys[pid] = request["key"]
        os.close(log)
        os.close(own_lifeline)

    def _become(self, request: dict[str, Any], log: int, own_lifeline: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.dup2(log, 1)
            os.dup2(log, 2)
            for descriptor in (log, self._lifeline, self._requests.detach(), *self._signals):
                os.close(descriptor)
            os.set_inheritable(own_lifeline, False)
            if self._forks:
                child.run_job(request, self._events, own_lifeline)
            if request["cpus"]:
                os.sched_setaffinity(0, request["cpus"])
            descriptors = (self._events.fileno(), own_lifeline)
            for descriptor in descriptors:
                os.set_inheritable(descriptor, True)
            command = python_command("sweeprun.machine.child", json.dumps(request), *map(str, descriptors))
            os.execv(command[0], command)
        finally:
            os._exit(1)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                if key := self._keys.pop(pid, None):
                    with contextlib.suppress(OSError):
                        os.killpg(pid, signal.SIGKILL)
                    self._kill_children(sparing=set(self._keys))
                    self._tell("exited", key=key, status=os.waitstatus_to_exitcode(status))

    @staticmethod
    def _kill_children(sparing: set[int]) -> None:
        """What an ended job leaves behind is handed to us, and must not keep its core busy."""
        listing = Path(f"/proc/self/task/{os.getpid()}/children")
        if listing.exists():
            pids = {int(pid) for pid in read_text(listing).split()}
        else:
            pids = {process.pid for process in psutil.Process().children()}
        for pid in pids - sparing:
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(pid)
                for member in (*root.children(recursive=True), root):
                    with contextlib.suppress(psutil.Error):
                        member.kill()

    def end_everything(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                self._kill_children(sparing=set())
                os.wait()


def main() -> None:
    module, *descriptors = sys.argv[1:]
    requests, events, lifeline_fd = map(int, descriptors)
    for descriptor in (requests, events, lifeline_fd):
        os.set_inheritable(descriptor, False)
    # Slurm and systemd signal every process of a job. The fork server stays, to report how the runs end.
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGTERM, signal.SIGINT])
    lifeline.adopt_orphans()
    server = ForkServer(module, socket.socket(fileno=requests), socket.socket(fileno=events), lifeline_fd)
    server.warm()
    try:
        server.serve()
    finally:
        server.end_everything()
    os._exit(0)
