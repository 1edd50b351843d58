"""Progress on stderr while a launch runs: a live panel on a terminal, and plain lines elsewhere."""

import shutil
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from sweeprun.cli.plan_view import plan_lines
from sweeprun.cli.terminal import stderr
from sweeprun.errors import too_many_processes
from sweeprun.flags import BARRING
from sweeprun.machine.topology import format_cpu_list
from sweeprun.results.grouping import Variants
from sweeprun.results.record import SCORED, Result
from sweeprun.settings import Options
from sweeprun.store.findings import Findings
from sweeprun.store.trials import NO_LIMIT
from sweeprun.study.execution.endings import failure_signature
from sweeprun.study.observer import Observer, Plan, SearchObserver
from sweeprun.study.planning.runs import Run
from sweeprun.study.search.request import SearchRequest
from sweeprun.values import clock_text, count_text, eta_text, named_score, plural, printable, score_text

_REDRAW_S, _PLAIN_LINE_S, _RATE_WINDOW_S = 0.5, 30.0, 60.0
_RUNS_SHOWN, _BAR_WIDTH = 12, 20


@dataclass
class _Active:
    run: Run
    cpus: tuple[int, ...]
    steps: int = 0
    score: float | None = None

    def line(self) -> str:
        bar = f"[{'#' * (_BAR_WIDTH * self.steps // self.run.steps):.<{_BAR_WIDTH}}]"
        who = f"cpu {format_cpu_list(self.cpus) or '-':<4} {printable(self.run.name)[:26]:<26}"
        return f"{who} {bar} {count_text(self.steps):>5} {score_text(self.score):>8}"


class Tally(Observer):
    """How far the launch has got. `summary` and `panel` are for another thread, so they work on copies."""

    def __init__(self, deadline: float | None) -> None:
        self._deadline = deadline
        self._unfinished: dict[str, Run] = {}
        self._active: dict[str, _Active] = {}
        self._ended: list[str] = []  # the statuses, since the rule's last decision
        self._steps: dict[str, int] = {}  # by run
        self._reached: dict[str, int] = {}  # by lineage
        self._trained = self._expected = 0
        self._samples: deque[tuple[float, int]] = deque()

    def queued(self, run: Run) -> None:
        self._unfinished[run.id] = run

    def started(self, run: Run, cpus: tuple[int, ...]) -> None:
        self._active[run.id] = _Active(run, cpus)

    def progressed(self, run: Run, steps: int, eprewmean: float | None) -> None:
        self._advance(run, steps, inherited=steps)
        if active := self._active.get(run.id):
            active.steps, active.score = steps, eprewmean

    def left(self, run: Run) -> None:
        self._active.pop(run.id, None)
        self._unfinished.pop(run.id, None)

    def finished(self, run: Run, record: Result) -> None:
        self._ended.append("at the rung" if record.status == "stopped" else record.status)
        if record.status in SCORED:
            self._advance(run, run.steps, inherited=run.steps if record.cached else record.resumed_from)
        else:  # it will not train on
            self._reached[run.lineage] = record.planned_steps or run.steps

    def _advance(self, run: Run, steps: int, inherited: int) -> None:
        """Steps that a run inherits count as done, but not towards the rate."""
        self._trained += max(0, steps - self._steps.get(run.id, inherited))
        self._steps[run.id], self._reached[run.lineage] = steps, max(steps, self._reached.get(run.lineage, 0))

    def _rate(self) -> float | None:
        now = time.monotonic()
        if not self._trained:
            self._samples.clear()
        self._samples.append((now, self._trained))
        while len(self._samples) > 2 and self._samples[1][0] < now - _RATE_WINDOW_S:
            self._samples.popleft()
        since, trained = self._samples[0]
        return (self._trained - trained) / (now - since) if self._trained > trained and now > since else None

    def summary(self) -> str:
        unfinished, reached, running = list(self._unfinished.values()), self._reached.copy(), len(self._active)
        counts = {**Counter(self._ended.copy()), "running": running, "waiting": len(unfinished) - running}
        text = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count > 0)
        if rate := self._rate():
            queued = sum(run.steps - reached.get(run.lineage, 0) for run in unfinished)
            left_s = max(queued, self._expected - sum(reached.values())) / rate
            end = f"by {clock_text(self._deadline)}" if self._deadline else eta_text(left_s)
            text += f" | {count_text(rate)} steps/s | ETA {end}"
        return text

    def panel(self) -> list[str]:
        room = max(0, min(_RUNS_SHOWN, shutil.get_terminal_size().lines - 3))
        furthest = sorted(self._active.copy().values(), key=lambda active: -active.steps)[:room]
        return [*(active.line() for active in sorted(furthest, key=lambda active: active.cpus)), self.summary()]


class ProgressView(Tally):
    """Draws on a thread of its own, so that a terminal which blocks cannot hold the scheduler up."""

    def __init__(self, options: Options, once_planned: Callable[[str], None]) -> None:
        super().__init__(options.deadline)
        self._criterion, self._once_planned = options.criterion, once_planned
        self._lines: SimpleQueue[tuple[str, str | None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._draw, daemon=True)
        self._variants, self._several_seeds = Variants([]), False
        self._causes: set[str] = set()

    def planned(self, plan: Plan, launch_id: str) -> None:
        self._expected = round(sum(plan.expected_steps.values()))
        if self._thread.is_alive():  # a later stage of a deadline
            self._several_seeds = True
            return
        for line in plan_lines(plan):
            stderr.line(line)
        self._several_seeds = plan.rule.adds_seeds or len({run.seed for run in plan.runs}) > 1
        self._variants = Variants((run.name, run.settings) for run in plan.runs)
        self._once_planned(launch_id)
        self.summary()  # the rate's first sample
        try:
            self._thread.start()
        except RuntimeError:
            raise too_many_processes() from None

    def notice(self, text: str) -> None:
        self._lines.put((text, "yellow"))

    def decided(self, text: str) -> None:
        self._ended.clear()
        self._lines.put((text, "bold"))

    def checked(self, name: str, findings: Findings) -> None:
        """The table at the end has the rest."""
        if set(findings.flags) & set(BARRING):
            super().checked(name, findings)

    def finished(self, run: Run, record: Result) -> None:
        super().finished(run, record)
        if record.cached or record.status in ("pending", "interrupted"):
            return
        who = self._variants.label(record.name, record.settings) + f" seed {record.seed}" * self._several_seeds
        if record.status in SCORED:
            score = named_score(self._criterion.fitness_for(record).text, record.fitness)
            rate = f", {count_text(record.steps_per_s)} steps/s" if record.steps_per_s else ""
            steps = f" after {record.steps:,} steps" if record.steps else ""
            self._lines.put((f"{who}: {score}{steps}{rate}", None))
            return
        cause = failure_signature(record.reason or "", record.name, record.run_id)
        reason = "for a cause shown above" if record.status == "failed" and cause in self._causes else record.reason
        self._causes.add(cause)
        self._lines.put((f"{who}: {record.status}: {reason}", "red"))

    def close(self) -> None:
        self._lines.put(None)
        if self._thread.is_alive():
            self._thread.join()

    def _draw(self) -> None:
        is_live, printed = stderr.isatty(), {""}
        interval = _REDRAW_S if is_live else _PLAIN_LINE_S
        due = time.monotonic() + interval
        while True:
            try:
                line = self._lines.get(timeout=max(0, due - time.monotonic()))
            except Empty:
                due = time.monotonic() + interval
                if is_live:
                    stderr.show_panel(self.panel())
                    continue
                line = self.summary(), None
            if line is None:
                return stderr.show_panel([])
            if is_live or line[0] not in printed:
                printed.add(line[0])
                stderr.line(*line)


class SearchView(SearchObserver):
    def __init__(self, request: SearchRequest, once_planned: Callable[[str], None]) -> None:
        self._request, self._once_planned, self._has_begun = request, once_planned, False
        self._said: set[str] = set()

    def planned(self, plan: Plan, launch_id: str) -> None:
        if not self._has_begun:
            request, settings, capacity, self._has_begun = self._request, plan.settings[0], plan.capacity, True
            by = " and ".join(criterion.text for criterion in request.criteria)
            trials = plural(request.trials, "trial") if request.trials < NO_LIMIT else "as many trials as fit,"
            stderr.line(f"{request.bodies.command}  {trials} by {request.bodies.method}, for {by}")
            stderr.line(f"steps   {settings.trainer.describe_steps()}")
            stderr.line(f"cores   {capacity.slots(settings.cores_per_job)} at once, limited by {capacity.limited_by}")
            self._once_planned(launch_id)
        super().planned(plan, launch_id)

    def notice(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            stderr.line(text, "yellow")

    def decided(self, text: str) -> None:
        stderr.line(text)
