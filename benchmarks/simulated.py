"""A pretended machine of many cores, under the real scheduler. Its clock jumps from one run's end to the next."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from unittest import mock

from sweeprun.machine.jobs import Capacity, Ended, Job, Started
from sweeprun.settings import Settings
from sweeprun.store.findings import Findings, write_findings
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Outcome
from sweeprun.study import launcher, wall_clock
from sweeprun.study.execution.work import CHECK_MODULE

# From a robot's XML, a seed and a number of steps, to the distance then and the seconds for each step.
Pretence = Callable[[str, int, int], tuple[float, float]]
STARTING_S = 1.0


def _is_waiting(thread: threading.Thread) -> bool:
    """On a condition that has not been notified."""
    frame = sys._current_frames()[thread.ident]
    names = frame.f_locals if frame.f_code is threading.Condition.wait.__code__ else {}
    return "waiter" in names and names["waiter"] in names["self"]._waiters


class SimulatedMachine:
    def __init__(self, cores: int, pretend: Pretence) -> None:
        self.cores, self._pretend, self._selector = cores, pretend, threading.current_thread()
        self.began = self.now = time.time()
        self.spent: Counter[tuple[str, int]] = Counter()  # seconds, on each robot's XML and seed
        self._running: dict[str, tuple[float, Callable[[float], None]]] = {}  # each one's end, and what it then writes
        self._events, self._alarms, self._woken = [], [], threading.Event()

    @contextlib.contextmanager
    def in_use(self) -> Iterator["SimulatedMachine"]:
        with (
            mock.patch.object(launcher, "make_backend", lambda _: self),
            mock.patch.object(wall_clock, "now", lambda: self.now),
            mock.patch.object(wall_clock, "alarm", self._alarm),
            mock.patch("os.fsync"),
        ):
            yield self

    @contextlib.contextmanager
    def _alarm(self, at: float | None, ring: Callable[[], None]) -> Iterator[None]:
        self._alarms = [(at, ring)] if at else []
        yield
        self._alarms = []

    def capacity(self) -> Capacity:
        return Capacity(self.cores, "the simulation", self.cores)

    def start(self, module: str, cores: int, claim: Callable[[], Job | None]) -> bool:
        if len(self._running) >= self.cores:
            return False
        if job := claim():
            folder = RunFolder(job.folder)
            if module.startswith(CHECK_MODULE):
                self._running[job.key] = self.now, lambda _: write_findings(folder.outcome, Findings(), durable=False)
            else:
                self._running[job.key] = self._training(folder)
            self._events.append(Started(job.key, "simulated", 0, (0,)))
        return True

    def _training(self, folder: RunFolder) -> tuple[float, Callable[[float], None]]:
        job, began = TrainingJob.read(folder), self.now
        lineage = job.xml(folder).read_text(), job.settings["seed"]
        distance, step_s = self._pretend(*lineage, job.steps)
        done = max((int(path.read_text()) for path in folder.checkpoints if path.exists()), default=0)
        ending = Settings(**job.settings).ending_of(job.steps)  # a longer run goes on from before it

        def write(ended: float) -> None:
            self.spent[lineage] += ended - began
            steps = min(job.steps, done + round(max(0.0, ended - began - STARTING_S) / step_s))
            folder.checkpoint.write_text(str(min(steps, job.steps - ending)))
            if steps == job.steps:
                for path in (folder.model, folder.vecnormalize):
                    path.write_text("pretended")
                times = {"rollout_s": steps * step_s, "update_s": 0.0, "wall_s": steps * step_s + STARTING_S}
                scores = {"eprewmean": distance, "distance": distance, "metrics": {"distance": distance}}
                Outcome(steps=steps, episodes=1000, **times, **scores).write(folder.outcome)

        return began + STARTING_S + (job.steps - done) * step_s, write

    def _end(self, key: str, how: str) -> None:
        self._running.pop(key)[1](self.now)
        self._events.append(Ended(key, how))

    def stop(self, key: str, *, force: bool = False) -> None:
        if key in self._running:
            self._end(key, "stopped")

    def wait(self, timeout: float | None) -> list:
        # Time passes only once the selector has had its say.
        while not (self._events or self._woken.is_set() or (self._running and _is_waiting(self._selector))):
            self._woken.wait(0.0005)
        if not self._events and not self._woken.is_set():
            self.now = min(at for at, _ in (*self._running.values(), *self._alarms))
            if self._alarms and self._alarms[0][0] <= self.now:
                self._alarms.pop()[1]()
            for key in [key for key, (end, _) in self._running.items() if end <= self.now]:
                self._end(key, "exited")
        self._woken.clear()
        events, self._events = self._events, []
        return events

    def wake(self) -> None:
        self._woken.set()

    def warm(self, module: str) -> None:
        pass

    def close(self) -> None:
        pass
