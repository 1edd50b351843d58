"""The report's pictures and clips, as data URLs, and its leaders' loads."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sweeprun.machine.calls import CallFailed
from sweeprun.report.rendering import draw_clips, draw_pictures
from sweeprun.results.loads import conclusions, motor_curve
from sweeprun.results.ranking import Ranking, Row
from sweeprun.results.record import snapshot_of, why_no_policy
from sweeprun.study.commands.evaluating import loads_of
from sweeprun.task.registry import find_task

CLIP_SECONDS, MOST_CLIP_BYTES = 5, 4_000_000


@dataclass
class Media:
    """Each is keyed by the `id` of a row."""

    pictures: dict[int, str] = field(default_factory=dict)
    clips: dict[int, str] = field(default_factory=dict)
    loads: dict[int, dict[str, Any]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def _url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def media_for(rankings: Sequence[Ranking], pictures: int, clips: int) -> Media:
    media = Media()
    rows = [row for ranking in rankings for row in ranking.robots[:pictures]]
    models = [(row, model) for row in rows if (model := next(filter(None, map(snapshot_of, row.records)), None))]
    try:
        drawn = draw_pictures([model for _, model in models])
    except CallFailed as error:
        return Media(notices=[f"The report has no pictures, because {error}"])
    media.pictures = {id(row): _url("jpeg", drawn[model]) for row, model in models if model in drawn}
    if missing := [row.name for row, model in models if model not in drawn]:
        media.notices.append(f"These could not be drawn: {', '.join(missing)}.")
    # Each ranking's first comes before any second, in case the room runs out.
    leaders = [row for at in range(min(clips, pictures)) for each in rankings for row in each.robots[at : at + 1]]
    _add_clips(media, [row for row in leaders if id(row) in media.pictures])
    _add_loads(media, leaders)
    return media


def _add_loads(media: Media, rows: list[Row]) -> None:
    runs = [(row, run) for row in rows if not why_no_policy(run := row.best or row.records[0]) and snapshot_of(run)]
    runs = [(row, run) for row, run in runs if find_task(run.env or "").is_built_in]
    for (row, _), loads in zip(runs, loads_of([run for _, run in runs]), strict=True):
        if loads and loads["joints"]:
            joints = [{**joint, "curve": motor_curve(joint)} for joint in loads["joints"]]
            media.loads[id(row)] = {**loads, "joints": joints, "conclusions": conclusions(loads)}


def _add_clips(media: Media, rows: list[Row]) -> None:
    runs = [(row, run.dir) for row in rows if (run := row.best or row.records[0]).dir and not why_no_policy(run)]
    filmed, room, left_out = draw_clips([folder for _, folder in runs], CLIP_SECONDS), MOST_CLIP_BYTES, []
    for row, folder in runs:
        url = _url("webp", filmed.get(folder, b""))
        if folder in filmed and len(url) <= room:
            media.clips[id(row)], room = url, room - len(url)
        else:
            left_out.append(row.name)
    if left_out:
        media.notices.append(
            f"There is no clip of {', '.join(left_out)}. `sweeprun replay` films a robot, or says why not."
        )
