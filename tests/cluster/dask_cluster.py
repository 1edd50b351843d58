"""A real Dask scheduler and workers on 127.0.0.1, each in a working folder of its own."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import psutil

from sweeprun.store.atomic import read_json
from tests.support import wait_until

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class DaskCluster:
    def __init__(self, folder, *, env=None, protocol="tcp"):
        self.folder, self.workers = Path(folder), {}
        self._env, self._started = {**os.environ, **(env or {})}, []
        self._protocol = ("--protocol", protocol)
        self.scheduler_file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", self.scheduler_file)

    @property
    def address(self):
        return wait_until(lambda: read_json(self.scheduler_file))["address"]

    def _start(self, name, role, *arguments, env=None):
        (self.folder / name).mkdir(parents=True)
        command = [sys.executable, "-m", "dask", role, *LOOPBACK, *self._protocol, *map(str, arguments)]
        with (self.folder / f"{name}.log").open("wb") as log:
            options = {"cwd": self.folder / name, "env": {**self._env, **(env or {})}, "stdout": log, "stderr": log}
            self._started.append(psutil.Popen(command, stdin=subprocess.DEVNULL, **options))
        return self._started[-1]

    def add_worker(self, name, *, threads=1, nanny=False, env=None):
        flags = ("--name", name, "--nthreads", threads, "--local-directory", self.folder / name, "--memory-limit", "0")
        flags += ("--nanny" if nanny else "--no-nanny", "--scheduler-file", self.scheduler_file)
        self.workers[name] = self._start(name, "worker", *flags, env=env)
        return self.workers[name]

    def wait_for_workers(self):
        for name in self.workers:
            log = self.folder / f"{name}.log"
            wait_until(lambda log=log: "Registered to" in log.read_text())
        return self

    def worker_of(self, pid):
        """The name of the worker that a training process descends from."""
        ancestors = psutil.Process(pid).parents()
        return next(name for name, worker in self.workers.items() if worker in ancestors)

    def _dask_processes(self, name):
        """The worker, with its nanny if it has one, but not what sweeprun started."""
        worker = self.workers[name]
        return [worker, *(child for child in worker.children() if "multiprocessing" in " ".join(child.cmdline()))]

    def remove_worker(self, name):
        for process in self._dask_processes(name):
            process.kill()
        self.workers.pop(name).wait()

    @contextlib.contextmanager
    def frozen(self, name):
        """As behind a broken network: the worker answers nothing, while its runs go on."""
        processes = self._dask_processes(name)
        for process in processes:
            process.suspend()
        try:
            yield
        finally:
            for process in processes:
                process.resume()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._started):
            _kill_with_children(process)


def _kill_with_children(process):
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                member.kill()
    process.wait()
