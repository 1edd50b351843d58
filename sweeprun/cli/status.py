"""`sweeprun status`: one screen that says how far a sweep has got."""

import shlex
import shutil
import sys
import time
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size

from sweeprun.cli.tables import interval_cell
from sweeprun.cli.terminal import stdout
from sweeprun.machine.topology import format_cpu_list
from sweeprun.report.overview import Overview, look, score_so_far, target_steps
from sweeprun.results import Result
from sweeprun.results.ranking import Ranking, Row, rank
from sweeprun.results.variants import Variants
from sweeprun.results.view import FolderView
from sweeprun.store.trials import NO_LIMIT, SearchRecord
from sweeprun.values import clock_text, count_text, format_duration, plural, printable, score_text

Line = tuple[str, str | None]  # the text and its style

_REDRAW_S, _PIPED_REDRAW_S = 1.0, 30.0
_LEADERS, _BAR_WIDTH, _SPARK_WIDTH = 5, 10, 12
_FIGURES_WIDTH = 49  # what a row holds besides its name and its core
_BLOCKS, _ASCII_BLOCKS = "▁▂▃▄▅▆▇█", "_.-~=+*#"


@dataclass
class Section:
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
        began = time.monotonic()
        overview = look(view)
        last, on_terminal = not (watch and overview.is_live), stdout.isatty()
        width, height = shutil.get_terminal_size() if on_terminal else (sys.maxsize, sys.maxsize)
        # One row stays free for the prompt.
        lines = [stdout.styled(_fit(text, width), style) for text, style in screen(overview, width, height - 1)]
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


def screen(overview: Overview, width: int, height: int) -> list[Line]:
    head = _headline(overview, width)
    sections = [_search(overview.search), _running(overview, width), _leaders(overview, width), _failures(overview)]
    sections = [section for section in sections if section.rows]
    rooms = [1] * len(sections)
    spare = height - len(head) - 3 * len(sections)
    # Rows are dealt out in turn, so that no section crowds out another.
    while spare > 0 and (wanting := [i for i, section in enumerate(sections) if rooms[i] < len(section.rows)]):
        for index in wanting[:spare]:
            rooms[index] += 1
        spare -= len(wanting)
    lines = [*head, *(line for section, room in zip(sections, rooms, strict=True) for line in section.lines(room))]
    return lines[: max(1, height)]


def _headline(overview: Overview, width: int) -> list[Line]:
    counts, lines = overview.counts, [f"{plural(len(overview.records), 'run')}:"]
    for index, (status, count) in enumerate(counts.items(), 1):
        part = f" {count:,} {status}{',' * (index < len(counts))}"
        lines += [""] * (len(lines[-1] + part) > width)
        lines[-1] += part
    state: Line = ("Finished.", "green") if overview.records else ("Nothing has been trained here.", "yellow")
    if overview.is_live:
        rate = sum(record.steps_per_s or 0 for record in overview.running)
        left = None if overview.eta_s is None else max(1, round(overview.eta_s))
        eta = "not known yet" if left is None else f"{clock_text(time.time() + left)}, in {format_duration(left)}"
        rung = " to the next rung" * (overview.eta_is_for_rung and overview.eta_s is not None)
        state = f"ETA {eta}{rung}" + f" at {count_text(rate)} steps/s" * bool(rate), None
    elif overview.damage:
        state = "Nothing is running, but the list of runs is damaged, so some may be missing.", "yellow"
    elif counts.keys() & {"pending", "interrupted"} or (overview.search and not overview.search.conclusion):
        state = f"Nothing is running. `sweeprun continue {shlex.quote(overview.folder)}` finishes the rest.", "yellow"
    return [*((line, "bold") for line in lines), state]


def _search(search: SearchRecord | None) -> Section:
    if search is None:
        return Section("", [], "")
    ended = sum(trial.state != "running" for trial in search.counted)
    early, rejected = (sum(trial.state == state for trial in search.trials) for state in ("stopped", "rejected"))
    trials = f"{ended} of {plural(search.wanted, 'trial')}" if search.wanted < NO_LIMIT else plural(ended, "trial")
    lines = [f"{trials} ended, {early} of them early; {rejected} rejected untrained"]
    if search.conclusion:
        lines += search.conclusion["lines"]
    else:
        lines += [
            f"best so far: {t.name} ({t.words}): {score_text((t.values or [0])[0])}" for t in search.best_first[:1]
        ]
    return Section("search", [(line, None) for line in lines], "lines")


def _running(overview: Overview, width: int) -> Section:
    variants = Variants((record.name, record.settings) for record in overview.running)
    several_seeds = len({record.seed for record in overview.records}) > 1
    running = sorted(overview.running, key=lambda record: -(record.steps or 0) / max(1, target_steps(record)))
    several_hosts = len({record.host for record in running if record.host}) > 1
    places = [
        f"{printable(record.host or '').partition('.')[0]}:" * several_hosts + format_cpu_list(record.cpus or ())
        for record in running
    ]
    place_width = min(max(map(cell_len, ["cpu", *places])), max(3, width // 6))
    names = [printable(variants.label(r.name, r.settings)) + f" s{r.seed}" * several_seeds for r in running]
    name_width = _name_width(["running", *names], width - place_width - _FIGURES_WIDTH)
    rows: list[Line] = []
    for record, name, place in zip(running, names, places, strict=True):
        rate = count_text(record.steps_per_s) if record.steps_per_s else ""
        figures = f"{_progress(record):<17} {rate:>7} {score_text(score_so_far(record)):>8} {_sparkline(record)}"
        rows.append((f"{_column(name, name_width)} {_column(place, place_width)} {figures}".rstrip(), None))
    title = f"{'running':<{name_width}} {'cpu':<{place_width}} {'progress':<17} steps/s    score curve"
    return Section(title, rows, "running")


def _progress(record: Result) -> str:
    if not record.steps:
        return "your script" if record.steps is None else "starting"
    share = min(1, record.steps / max(1, target_steps(record)))
    return f"[{'#' * int(share * _BAR_WIDTH):.<{_BAR_WIDTH}}] {int(share * 100):>3}%"


def _sparkline(record: Result) -> str:
    scores = [score for _, score in record.curve if score is not None]
    if len(scores) > _SPARK_WIDTH:
        scores = [scores[index * (len(scores) - 1) // (_SPARK_WIDTH - 1)] for index in range(_SPARK_WIDTH)]
    blocks = _BLOCKS if stdout.encoding.lower().startswith("utf") else _ASCII_BLOCKS
    low, high = min(scores, default=0), max(scores, default=0)
    return "".join(blocks[round((score - low) / (high - low or 1) * (len(blocks) - 1))] for score in scores)


def _leaders(overview: Overview, width: int) -> Section:
    rankings = rank(overview.records, overview.records.criterion)
    tops = [(ranking.task, _labelled_leaders(ranking)) for ranking in rankings]
    name_width = _name_width([label for _, top in tops for label, _ in top], width - _FIGURES_WIDTH)
    measures = ", ".join(dict.fromkeys(ranking.measure for ranking in rankings))
    rows: list[Line] = []
    for task, top in tops:
        rows += [(task, "dim")] * (len(tops) > 1 and bool(top))
        rows += [(f"{row.rank} {_column(label, name_width)} {_standing(row)}", None) for label, row in top]
    return Section(f"leaders{' so far' * overview.is_live}, by {measures}", rows, "leaders")


def _labelled_leaders(ranking: Ranking) -> list[tuple[str, Row]]:
    variants = Variants((row.name, row.records[0].settings) for row in ranking.rows)
    leaders = (row for row in ranking.rows[:_LEADERS] if row.rank)
    return [(printable(variants.label(row.name, row.records[0].settings)), row) for row in leaders]


def _standing(row: Row) -> str:
    scored, seeds = len(row.seeds.values), len({record.seed for record in row.records})
    remarks = [
        interval_cell(row),
        "" if scored == seeds else f"{scored} fresh seeds" if row.on_fresh_seeds else f"{scored} of {seeds} seeds",
        "" if row.stopped_at is None else f"stopped at {count_text(row.stopped_at)}",
        "~ best" * row.ties_with_best,
        f"flagged {', '.join(row.barring)}" * bool(row.barring),
        "has warnings" * any(record.warnings for record in row.records),
    ]
    return "  ".join([f"{score_text(row.mean):>8}", *filter(None, remarks)])


def _failures(overview: Overview) -> Section:
    rows: list[Line] = []
    for first, *others in overview.failures:
        reason = (first.reason or "").removeprefix(first.robot).lstrip(":, ")
        who = _column(printable(first.name), 20).rstrip() + f" +{len(others):,}" * bool(others)
        rows.append((f"{first.status} {who}: {reason}", "red"))
    return Section("failures, by reason", rows, "reasons")


def _name_width(names: list[str], room: int) -> int:
    return max(7, min(max(map(cell_len, names), default=0), room))


def _column(text: str, width: int) -> str:
    """Shortened in the middle: generated names differ at their ends."""
    if cell_len(text) > width:
        end = text[-(width // 2) :] if text.isascii() else text[-max(1, width // 4) :]
        text = set_cell_size(text, max(0, width - 2 - cell_len(end))) + ".." + end
    return set_cell_size(text, width)


def _fit(text: str, width: int) -> str:
    text = printable(text).encode(stdout.encoding, "backslashreplace").decode(stdout.encoding)
    return text if cell_len(text) <= width else set_cell_size(text, max(0, width - 3)) + "..."
