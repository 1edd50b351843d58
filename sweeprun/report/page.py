"""The report: one HTML file that holds its data, its scripts and its pictures."""

import json
import math
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from sweeprun.report import content
from sweeprun.report.arguments import Arguments
from sweeprun.report.media import media_for
from sweeprun.report.overview import Overview
from sweeprun.report.trials import descent_of, describe_search, ranking_of
from sweeprun.results.ranking import rank
from sweeprun.results.record import Result
from sweeprun.results.view import FolderView, read_together
from sweeprun.store.outputs import Output
from sweeprun.values import printable

_FILES = Path(__file__).with_name("page_files")
_QUOTING = ("reason", "reasons", "warnings")  # these may quote what a script printed
_SCRIPTS = ("elements", "filter", "leaderboard", "charts", "scatter", "detail", "loads", "stress", "search", "report")


def write_report(views: Sequence[FolderView], target: Path, *, pictures: int, clips: int) -> list[str]:
    """Returns what the user should know about missing pictures."""
    overview, now = Overview(view := views[0]), time.time()
    if views[1:]:
        overview.records, overview.search = read_together(views), None
    records = overview.records
    rankings, timeline = rank(records, records.criterion), content.describe_timeline(records)
    search = overview.search if rankings else None
    ancestors = {trial.name for trial in descent_of(search, ranking_of(search, rankings))} if search else ()
    media, links = media_for(rankings, pictures, clips, ancestors), content.Links(target.absolute().parent)
    manifests = [manifest for each in views for manifest in each.manifests]
    data = {
        "title": ", ".join(each.out.path.resolve().name for each in views),
        "time": int(now * 1000),
        "live": overview.is_live,
        "eta": overview.eta_s,
        "etaIsForRung": overview.eta_is_for_rung,
        "counts": overview.counts,
        "search": search and describe_search(search, ranking_of(search, rankings)),
        "rankings": [content.describe_ranking(each, media, links, is_alone=not rankings[1:]) for each in rankings],
        "notices": [*media.notices, *filter(None, [view.damage])],
        "failures": [[_failure(record) for record in group] for group in overview.failures],
        "timeline": timeline,
        "timeSplit": content.time_split(records),
        **content.describe_setup(records, manifests, links),
    }
    shown = _for_display(data, content.without_folders(views), Arguments.of(records, manifests))
    Output(target).write(_html(shown).encode())
    return media.notices


def _failure(record: Result) -> dict[str, Any]:
    return {"name": record.name, "seed": record.seed, "status": record.status, "reason": record.reason}


def looks_like_a_report(data: bytes) -> bool:
    return b"<title>sweeprun report</title>" in data[:1000] and data.endswith(b"</html>\n")


def _for_display(value: Any, shorten: Callable[[str], str], arguments: Arguments, is_quoted: bool = False) -> Any:
    """Six digits are all that a chart can show, and control characters are spelt out."""
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    if isinstance(value, str):
        return printable(shorten(arguments.left_out(value, also_singly=is_quoted)))
    if isinstance(value, list | tuple):
        return [_for_display(item, shorten, arguments, is_quoted) for item in value]
    if isinstance(value, dict):
        return {
            _for_display(name, shorten, arguments): _for_display(item, shorten, arguments, name in _QUOTING)
            for name, item in value.items()
        }
    return value


def _html(data: dict[str, Any]) -> str:
    parts = {
        "style": _read("report.css"),
        "plotly": get_plotlyjs(),
        "script": "\n".join(_read(f"{name}.js") for name in _SCRIPTS),
        # The only way in for users' text. Without a "<" it cannot end its element.
        "data": json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
    }
    # In one pass, so that nothing put in is searched again.
    return re.sub(r"/\*\{(\w+)\}\*/", lambda match: parts[match[1]], _read("report.html"))


def _read(name: str) -> str:
    return (_FILES / name).read_text(encoding="utf-8")
