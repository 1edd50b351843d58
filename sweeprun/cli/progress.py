"""Progress on stderr while a launch runs: a live panel on a terminal, and plain lines elsewhere."""

import heapq
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from sweeprun.cli.plan_view import plan_lines
from sweeprun.cli.terminal import stderr
from sweeprun.errors import too_many_processes
from sweeprun.flags import BARRING
from sweeprun.machine.topology import format_cpu_list
from sweeprun.results.record import SCORED, Result
from sweeprun.results.variants import Variants
from sweeprun.settings import Options
from sweeprun.store.findings import Findings
from sweeprun.study.execution.endings import failure_signature
from sweeprun.study.observer import Observer, Plan
from sweeprun.study.planning.runs import Run
from sweeprun.values import clock_text, count_text, format_duration, printable, score_text

_REDRAW_S, _PLAIN_LINE_S, _RATE_WINDOW_S = 0.5, 30.0, 60.0
_RUNS_SHOWN, _BAR_WIDTH = 12, 20


@dataclass
class Active:
    run: Run
    cpus: tuple[int, ...]
    steps: int | None = None
    score: float | None = None


class Tally:
    """How far the launch has got. Steps that a run inherits count as done, but not towards the rate."""

    def __init__(self) -> None:
        self.active: dict[str, Active] = {}
        self.ended: Counter[str] = Counter()
        self.remaining: dict[str, int] = {}
        self.deadline: float | None = None
        self._trained = self._expected = 0
        self._reached: dict[str, int] = {}  # by lineage
        self._samples: deque[tuple[float, int]] = deque()

    def expect(self, plan: Plan) -> None:
        """The steps of the whole job, with the rounds that a rule has yet to ask for."""
        self._expected = round(sum(plan.expected_steps.values()))

    def reach(self, lineage: str, steps: int) -> None:
        self._reached[lineage] = max(steps, self._reached.get(lineage, 0))

    def advance(self, run: Run, steps: int) -> None:
        if active := self.active.get(run.id):
            self._trained += max(0, steps - (steps if active.steps is None else active.steps))
            active.steps, self.remaining[run.id] = steps, run.steps - steps
            self.reach(run.lineage, steps)

    def count_the_rest(self, active: Active, steps: int | None) -> None:
        """Of a run that has ended. A script reports no steps, so all of them count now."""
        reached = active.run.steps if steps is None else steps
        self._trained += max(0, reached - (active.steps if active.steps is not None else steps or 0))
        active.steps = reached

    def _rate(self) -> float | None:
        now = time.monotonic()
        if not self._trained:
            self._samples.clear()
        self._samples.append((now, self._trained))
        while len(self._samples) > 2 and self._samples[1][0] < now - _RATE_WINDOW_S:
            self._samples.popleft()
        since, trained = self._samples[0]
        return (self._trained - trained) / (now - since) if self._trained > trained else None

    def summary(self) -> str:
        counts = {**self.ended, "running": len(self.active), "waiting": len(self.remaining) - len(self.active)}
        text = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
        if rate := self._rate():
            left = max(sum(self.remaining.values()), self._expected - sum(self._reached.values())) / rate
            end = (
                f"by {clock_text(self.deadline)}"
                if self.deadline
                else f"{clock_text(time.time() + left)}, in {format_duration(left)}"
            )
            text += f" | {count_text(rate)} steps/s | ETA {end}"
        return text

    def panel(self, height: int) -> str:
        shown = heapq.nlargest(max(0, min(_RUNS_SHOWN, height - 3)), self.active.values(), key=lambda a: a.steps or 0)
        lines = []
        for active in sorted(shown, key=lambda active: active.cpus):
            filled = _BAR_WIDTH * (active.steps or 0) // active.run.steps
            lines.append(
                f"cpu {format_cpu_list(active.cpus) or '-':<4} {printable(active.run.name)[:26]:<26} "
                f"[{'#' * filled:.<{_BAR_WIDTH}}] {count_text(active.steps or 0):>5} {score_text(active.score):>8}"
            )
        return "\n".join([*lines, self.summary()])


class ProgressView(Observer):
    """Draws on a thread of its own, so that a terminal which blocks cannot hold the scheduler up."""

    def __init__(self, options: Options, once_planned: Callable[[str], None]) -> None:
        self._options = options
        self._once_planned = once_planned
        self._tally = Tally()
        self._tally.deadline = options.deadline
        self._mutex = threading.Lock()
        self._lines: SimpleQueue[tuple[str, str | None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._draw, daemon=True)
        self._several_seeds = False
        self._variants = Variants([])
        self._last_active: Active | None = None
        self._said: set[str] = set()

    def planned(self, plan: Plan, launch_id: str) -> None:
        self._tally.expect(plan)
        if self._thread.is_alive():  # a later stage of a deadline
            self._several_seeds = True
            return
        for line in plan_lines(plan):
            stderr.line(line)
        self._several_seeds = plan.rule.adds_seeds or len({run.seed for run in plan.runs}) > 1
        self._variants = Variants((run.name, run.settings) for run in plan.runs)
        self._once_planned(launch_id)
        try:
            self._thread.start()
        except RuntimeError:
            raise too_many_processes() from None

    def notice(self, text: str) -> None:
        self._lines.put((text, "yellow"))

    def decided(self, text: str) -> None:
        with self._mutex:
            self._tally.ended.clear()
        self._lines.put((text, "bold"))

    def checked(self, name: str, findings: Findings) -> None:
        """The table at the end has the rest."""
        if set(findings.flags) & set(BARRING):
            super().checked(name, findings)

    def queued(self, run: Run) -> None:
        with self._mutex:
            self._tally.remaining[run.id] = run.steps

    def started(self, run: Run, cpus: tuple[int, ...]) -> None:
        with self._mutex:
            self._tally.active[run.id] = Active(run, cpus)

    def progressed(self, run: Run, steps: int, eprewmean: float | None) -> None:
        with self._mutex:
            self._tally.advance(run, steps)
            if active := self._tally.active.get(run.id):
                active.score = eprewmean

    def left(self, run: Run) -> None:
        with self._mutex:
            self._last_active = self._tally.active.pop(run.id, None)
            self._tally.remaining.pop(run.id, None)

    def finished(self, run: Run, record: Result) -> None:
        status = "at the rung" if record.status == "stopped" else record.status
        with self._mutex:
            self._tally.ended[status] += 1
            # One that has no score will not train on.
            self._tally.reach(run.lineage, run.steps if record.status in SCORED else record.planned_steps or 0)
            if (active := self._last_active) and active.run.id == run.id:
                self._tally.count_the_rest(active, record.steps if run.setup.settings.trainer.is_ours else None)
        if record.cached or record.status in ("pending", "interrupted"):
            return
        who = self._variants.label(record.name, record.settings) + f" seed {record.seed}" * self._several_seeds
        if record.status in SCORED:
            score = self._options.criterion.fitness_for(record).text
            rate = f", {count_text(record.steps_per_s)} steps/s" if record.steps_per_s else ""
            steps = f" after {record.steps:,} steps" if record.steps else ""
            self._lines.put((f"{who}: {score} {score_text(record.fitness) or 'null'}{steps}{rate}", None))
        else:
            cause = (
                failure_signature(record.reason or "", record.name, record.run_id)
                if record.status == "failed"
                else None
            )
            reason = "for a cause shown above" if cause and cause in self._said else record.reason
            self._said.add(cause or "")
            self._lines.put((f"{who}: {status}: {reason}", "red"))

    def close(self) -> None:
        self._lines.put(None)
        if self._thread.is_alive():
            self._thread.join()

    def _draw(self) -> None:
        live = _live_panel() if stderr.isatty() else None
        interval, printed = _REDRAW_S if live else _PLAIN_LINE_S, set()
        due = time.monotonic() + interval
        with self._mutex:
            self._tally.summary()  # the rate's first sample
        try:
            while True:
                try:
                    line = self._lines.get(timeout=max(0, due - time.monotonic()))
                except Empty:
                    due = time.monotonic() + interval
                    with self._mutex:
                        text = self._tally.panel(live.console.height) if live else self._tally.summary()
                    if live:
                        live.update(_text(text, wrap=False), refresh=True)
                        continue
                    line = text, None
                if line is None:
                    return
                if live:
                    live.console.print(_text(printable(line[0]), wrap=True), style=line[1])
                elif line[0] and line[0] not in printed:
                    printed.add(line[0])
                    stderr.line(line[0])
        finally:
            if live:
                live.stop()


def _live_panel() -> Any:
    from rich.console import Console
    from rich.live import Live

    file: Any = stderr
    console = Console(file=file, highlight=False)
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False)
    live.start()
    console.show_cursor(True)  # a launcher that is killed could not bring it back
    return live


def _text(content: str, *, wrap: bool) -> Any:
    from rich.text import Text

    return Text(content, no_wrap=not wrap, overflow="fold" if wrap else "crop")
