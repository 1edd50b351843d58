"""`sweeprun status`: one screen that says how far a sweep has got."""

import os
import shlex
import shutil
import sys
import textwrap
import time
from typing import NamedTuple

from sweeprun.cli.tables import interval_cell
from sweeprun.cli.terminal import aligned, stdout, width_of
from sweeprun.machine.topology import format_cpu_list
from sweeprun.report.overview import Overview
from sweeprun.results import Result
from sweeprun.results.grouping import Variants
from sweeprun.results.ranking import Row, rank
from sweeprun.results.view import FolderView
from sweeprun.store.run_ids import steps_of
from sweeprun.store.trials import NO_LIMIT, SearchRecord
from sweeprun.values import count_text, eta_text, plural, score_text

Line = tuple[str, str | None]  # the text and its style

_REDRAW_S, _PIPED_REDRAW_S = 1.0, 30.0
_LEADERS, _BAR_WIDTH, _SPARK_WIDTH = 5, 10, 12
_FIGURES_WIDTH = 49  # what a row holds besides its name and its core
_BLOCKS, _ASCII_BLOCKS = "▁▂▃▄▅▆▇█", "_.-~=+*#"


class Section(NamedTuple):
    title: str
    rows: list[Line]
    noun: str  # what a row is, for the line that counts those left out

    def lines(self, room: int) -> list[Line]:
        rows = self.rows
        if len(rows) > room:
            rest = f"... and {len(rows) - room + 1:,} more {self.noun}; `| less` shows all"
            rows = [*rows[: room - 1], (rest, "dim")] if room > 1 else rows[:1]
        return [("", None), (self.title, "bold"), *rows]


def print_status(view: FolderView, *, watch: bool) -> None:
    printed_at = -_PIPED_REDRAW_S
    while True:
        began, overview = time.monotonic(), Overview(view)
        last, on_terminal = not (watch and overview.is_live), stdout.isatty()
        width, height = shutil.get_terminal_size() if on_terminal else (sys.maxsize, sys.maxsize)
        screen = _screen(overview, width, height - 1)  # one row stays free for the prompt
        lines = [stdout.styled(stdout.fitted(text, width), style) for text, style in screen]
        if watch and on_terminal:
            # Drawn over the last frame, with no mode to restore if we are killed.
            stdout.write("\x1b[H" + "".join(f"\x1b[2K{line}\n" for line in lines) + "\x1b[J")
        elif last or began - printed_at >= _PIPED_REDRAW_S:
            stdout.write("\n".join(lines) + ("\n" if last else "\n\n"))
            printed_at = began
        if last:
            return
        # Watching must not take a core from the sweep, however large that is.
        time.sleep(max(_REDRAW_S, 4 * (time.monotonic() - began)))


def _screen(overview: Overview, width: int, height: int) -> list[Line]:
    counts = ", ".join(f"{count:,} {status}" for status, count in overview.counts.items())
    head = textwrap.wrap(f"{plural(len(overview.records), 'run')}: {counts}", width)
    lines: list[Line] = [*((line, "bold") for line in head), _state(overview)]
    search = _search(overview.search) if overview.search else None
    sections = [search, _running(overview, width), _leaders(overview, width), _failures(overview)]
    shown = [section for section in sections if section and section.rows]
    # The shortest take their rows first, and the others share what is left, so that none crowds out another.
    spare, rooms = height - len(lines) - 2 * len(shown), dict[str, int]()
    for section in sorted(shown, key=lambda section: len(section.rows)):
        rooms[section.title] = max(1, min(len(section.rows), spare // (len(shown) - len(rooms))))
        spare -= rooms[section.title]
    lines += [line for section in shown for line in section.lines(rooms[section.title])]
    return lines[: max(1, height)]


def _state(overview: Overview) -> Line:
    if overview.is_live:
        rate = sum(record.steps_per_s or 0 for record in overview.running)
        rung = " to the next rung" * overview.eta_is_for_rung
        eta = "not known yet" if overview.eta_s is None else eta_text(overview.eta_s) + rung
        return f"ETA {eta}" + f" at {count_text(rate)} steps/s" * bool(rate), None
    if overview.view.damage:
        return "Nothing is running, but the list of runs is damaged, so some may be missing.", "yellow"
    if overview.counts.keys() & {"pending", "interrupted"} or (overview.search and not overview.search.conclusion):
        folder = min(str(overview.view.out.path), os.path.relpath(overview.view.out.path), key=len)
        return f"Nothing is running. `sweeprun continue {shlex.quote(folder)}` finishes the rest.", "yellow"
    return ("Finished.", "green") if overview.records else ("Nothing has been trained here.", "yellow")


def _search(search: SearchRecord) -> Section:
    ended = sum(trial.state != "running" for trial in search.counted)
    early, rejected = (sum(trial.state == state for trial in search.trials) for state in ("stopped", "rejected"))
    trials = f"{ended} of {plural(search.wanted, 'trial')}" if search.wanted < NO_LIMIT else plural(ended, "trial")
    progress = f"{trials} ended, {early} of them early; {rejected} rejected untrained"
    best = [f"best so far: {t.name} ({t.words}): {score_text((t.values or [0])[0])}" for t in search.best_first[:1]]
    lines = [progress, *(search.conclusion["lines"] if search.conclusion else best)]
    return Section("search", [(line, None) for line in lines], "lines")


def _running(overview: Overview, width: int) -> Section:
    running = sorted(overview.running, key=_share_done, reverse=True)
    variants = Variants((record.name, record.settings) for record in running)
    several_seeds = len({record.seed for record in overview.records}) > 1
    several_hosts = len({record.host for record in running if record.host}) > 1
    places = [f"{(r.host or '').partition('.')[0]}:" * several_hosts + format_cpu_list(r.cpus or ()) for r in running]
    places = [_shortened(place, width // 6) for place in places]
    room, rows = width - max(map(width_of, ["cpu", *places])) - _FIGURES_WIDTH, []
    for record, place in zip(running, places, strict=True):
        name = _shortened(variants.label(record.name, record.settings) + f" s{record.seed}" * several_seeds, room)
        scores = [score for _, score in record.curve if score is not None]
        rate, score = count_text(record.steps_per_s) if record.steps_per_s else "", scores[-1] if scores else None
        rows.append([name, place, _progress(record), rate, score_text(score), _sparkline(scores)])
    header = ["running", "cpu", "progress", "steps/s", "score", "curve"]
    title, *lines = aligned(header, rows, left={"running", "cpu", "progress", "curve"}, gap=" ") or [""]
    return Section(title, [(line, None) for line in lines], "running")


def _share_done(record: Result) -> float:
    return min(1, (record.steps or 0) / max(1, steps_of(record.run_id)))


def _progress(record: Result) -> str:
    if not record.steps:
        return "your script" if record.steps is None else "starting"
    return f"[{'#' * int(_share_done(record) * _BAR_WIDTH):.<{_BAR_WIDTH}}] {int(_share_done(record) * 100):>3}%"


def _sparkline(scores: list[float]) -> str:
    if len(scores) > _SPARK_WIDTH:
        scores = [scores[index * (len(scores) - 1) // (_SPARK_WIDTH - 1)] for index in range(_SPARK_WIDTH)]
    blocks = _BLOCKS if stdout.encoding.lower().startswith("utf") else _ASCII_BLOCKS
    low, high = min(scores, default=0), max(scores, default=0)
    return "".join(blocks[round((score - low) / (high - low or 1) * (len(blocks) - 1))] for score in scores)


def _leaders(overview: Overview, width: int) -> Section:
    rankings, rows = rank(overview.records, overview.records.criterion), list[Line]()
    for ranking in rankings:
        top, room = [row for row in ranking.rows[:_LEADERS] if row.rank], width - _FIGURES_WIDTH
        cells = [[str(row.rank), _shortened(row.label, room), score_text(row.mean), _remarks(row)] for row in top]
        rows += [(ranking.task, "dim")] * (len(rankings) > 1 and bool(top))
        rows += [(line, None) for line in aligned(["#", "robot", "", "notes"], cells, {"robot", "notes"}, " ")[1:]]
    measures = ", ".join(dict.fromkeys(ranking.measure for ranking in rankings))
    return Section(f"leaders{' so far' * overview.is_live}, by {measures}", rows, "leaders")


def _remarks(row: Row) -> str:
    scored, seeds = len(row.seeds.values), len({record.seed for record in row.records})
    remarks = [
        interval_cell(row),
        "" if scored == seeds else f"{scored} fresh seeds" if row.on_fresh_seeds else f"{scored} of {seeds} seeds",
        "" if row.stopped_at is None else f"stopped at {count_text(row.stopped_at)}",
        "~ best" * row.ties_with_best,
        f"flagged {', '.join(row.barring)}" * bool(row.barring),
        "has warnings" * bool(row.warnings),
    ]
    return "  ".join(filter(None, remarks))


def _failures(overview: Overview) -> Section:
    rows: list[Line] = []
    for first, *others in overview.failures:
        reason = (first.reason or "").removeprefix(first.robot).lstrip(":, ")
        who = _shortened(first.name, 20) + f" +{len(others):,}" * bool(others)
        rows.append((f"{first.status} {who}: {reason}", "red"))
    return Section("failures, by reason", rows, "reasons")


def _shortened(text: str, width: int) -> str:
    """In the middle: generated names differ at their ends."""
    text, width = stdout.fitted(text, sys.maxsize), max(7, width)
    if width_of(text) <= width:
        return text
    end = text[-(width // 2 if text.isascii() else width // 4) :]
    return stdout.fitted(text, width - width_of(end)) + end
