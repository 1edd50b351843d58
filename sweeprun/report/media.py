"""The report's pictures and clips, as data URLs, and its leaders' loads."""

import base64
import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweeprun.errors import SweeprunError
from sweeprun.machine.calls import CallFailed, Child
from sweeprun.report.filming import DRAW, RECORD
from sweeprun.report.rendering import draw_pictures, drawing_child
from sweeprun.results.loads import conclusions, motor_curve
from sweeprun.results.ranking import Ranking, Row
from sweeprun.results.record import snapshot_of, why_no_policy
from sweeprun.task.registry import find_task

CLIP_SECONDS, MOST_CLIP_BYTES = 5, 4_000_000
_CLIP_SIZE, _LOADS = (400, 250), "sweeprun.report.recording:loads"


@dataclass
class Media:
    pictures: dict[Row, str] = field(default_factory=dict)
    clips: dict[Row, str] = field(default_factory=dict)
    loads: dict[Row, dict[str, Any]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def _url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def media_for(rankings: Sequence[Ranking], pictures: int, clips: int, ancestors: Collection[str | None]) -> Media:
    media = Media()
    rows = [row for ranking in rankings for row in ranking.robots[:pictures]]
    rows += [row for ranking in rankings for row in ranking.robots[pictures:] if pictures and row.name in ancestors]
    models = [(row, model) for row in rows if (model := next(filter(None, map(snapshot_of, row.records)), None))]
    if not models:
        return media
    # Each ranking's first comes before any second, in case the room runs out.
    leaders = [row for at in range(min(clips, pictures)) for each in rankings for row in each.robots[at : at + 1]]
    try:
        with drawing_child() as drawer:
            drawn = draw_pictures(drawer, [model for _, model in models])
            media.pictures = {row: _url("jpeg", drawn[model]) for row, model in models if model in drawn}
            if missing := [row.name for row, model in models if model not in drawn]:
                media.notices.append(f"These could not be drawn: {', '.join(missing)}.")
            _play(media, drawer, [row for row in leaders if row in media.pictures and not why_no_policy(row.shown)])
    except CallFailed as error:
        media.notices.append(f"The report has no pictures, because {error}")
    return media


def _add_loads(media: Media, player: Child, row: Row) -> None:
    if find_task(row.shown.env or "").is_built_in and (loads := player.call(_LOADS, row.shown.dir)) and loads["joints"]:
        joints = [{**joint, "curve": motor_curve(joint)} for joint in loads["joints"]]
        media.loads[row] = {**loads, "joints": joints, "conclusions": conclusions(loads)}


def _play(media: Media, drawer: Child, rows: list[Row]) -> None:
    with Child() as player:
        for row in rows:
            with contextlib.suppress(SweeprunError):
                motion = player.call(RECORD, row.shown.dir, CLIP_SECONDS).motion
                url = _url("webp", drawer.call(DRAW, [("", motion)], _CLIP_SIZE, ".webp"))
                if sum(map(len, media.clips.values())) + len(url) <= MOST_CLIP_BYTES:
                    media.clips[row] = url
            with contextlib.suppress(SweeprunError):
                _add_loads(media, player, row)
    if left_out := [row.name for row in rows if row not in media.clips]:
        media.notices.append(
            f"There is no clip of {', '.join(left_out)}. `sweeprun replay` films a robot, or says why not."
        )
