"""The picture of `check`: each robot as it starts, with its parts marked. For child processes only."""

import io
import math
import pickle
import textwrap
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from sweeprun import compat
from sweeprun.report.camera import Camera
from sweeprun.task.model.actuators import actuator_moments, actuators_in_use
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import contacts_of, find_feet

_WIDTH, _HEIGHT, _LINE = 480, 360, 20
_LETTERS, _MOST_LINES = 58, 15  # of text in a tile
_INK, _PAPER, _ALARM = "#1e293b", "#edf2f7", "#b91c1c"
_COLOURS = {"forward": "#dc2626", "foot": "#16a34a", "driven joint": "#f59e0b", "joint without a motor": "#2563eb"}
_ARROW = np.array([(0, 1), (55, 1), (55, 5), (70, 0), (55, -5), (55, -1), (0, -1)]) / 100


def _dot(draw: ImageDraw.ImageDraw, at: Any, kind: str) -> None:
    """Each kind has a shape of its own too, for those who cannot tell the colours apart."""
    if kind == "driven joint":
        draw.circle(at, 4.5, _COLOURS[kind], _INK)
    elif kind == "foot":
        draw.regular_polygon((*at, 7), 3, fill=_COLOURS[kind], outline="white")
    else:
        draw.regular_polygon((*at, 5.5), 4, fill=_COLOURS[kind], outline="white")


def _marks(body: Body) -> list[tuple[Any, str]]:
    """The place and the kind of each."""
    model, data = body.model, body.rest
    mujoco.mj_fwdPosition(model, data)
    moments = actuator_moments(model, data)[[compat.output_of(model, each) for each in actuators_in_use(model)]]
    driven = model.dof_jntid[moments.any(axis=0)]
    marks = [(data.xanchor[j], "driven joint" if j in driven else "joint without a motor") for j in body.limb_joints]
    return marks + [(contacts_of(body, foot).mean(axis=0), "foot") for foot in find_feet(body)]


def tile(start: bytes) -> tuple[bytes, str]:
    """A PNG and its caption. The marks lie over it, so that no link hides them. An inset shows its right side."""
    model, pose, heading = pickle.loads(start)
    body, forward = Body(model, pose[: model.nq]), np.array([*heading[:2], 0])
    marks, axes = _marks(body), body.length * np.array([forward, np.cross((0, 0, 1), forward)])
    with Camera(model, (_WIDTH, _HEIGHT), body.rest.qpos) as camera:
        tail, bearing = camera.pose(pose), math.degrees(math.atan2(heading[1], heading[0]))
        places = np.array([at for at, _ in marks] or [tail])  # a file may have its centre of mass anywhere
        tail = np.array([*places[:, :2].mean(axis=0), places[:, 2].min()])
        camera.turn(bearing + 90, -3)
        side = (
            camera.portrait(2.1).crop(((_WIDTH - _HEIGHT) // 2, 0, (_WIDTH + _HEIGHT) // 2, _HEIGHT)).resize((104, 104))
        )
        camera.turn(bearing + 125, -20)
        image = camera.portrait(2.4)
        image.paste(ImageOps.expand(side, 1, _INK), (6, _HEIGHT - side.height - 8))
        draw = ImageDraw.Draw(image)
        draw.polygon([camera.pixel(tail + corner @ axes) for corner in _ARROW], _COLOURS["forward"])
        for at, kind in marks:
            _dot(draw, camera.pixel(at), kind)
    feet = sum(kind == "foot" for _, kind in marks)
    return _png(image), f"{body.mass:,.4g} kg, {body.length:.2g} m, feet: {feet}, controls: {model.nu}"


def _printable(text: str) -> str:
    """The font has only Latin letters."""
    return "".join(each if each.isprintable() and ord(each) < 127 else ascii(each)[1:-1] for each in text)


def sheet(tiles: Sequence[tuple[str, bytes | None, str]]) -> bytes:
    """A PNG, from each robot's name, its tile as a PNG, and its caption or else why it has no tile."""
    columns, font = math.ceil(math.sqrt(len(tiles))), ImageFont.load_default(15)
    whole = Image.new("RGB", (columns * _WIDTH, math.ceil(len(tiles) / columns) * _HEIGHT + _LINE + 8), "white")
    for nth, (name, picture, text) in enumerate(tiles):
        image = Image.open(io.BytesIO(picture)) if picture else Image.new("RGB", (_WIDTH, _HEIGHT), _PAPER)
        lines = textwrap.wrap(_printable(name), _LETTERS, max_lines=2)
        lines += textwrap.wrap(_printable(text), _LETTERS, max_lines=_MOST_LINES)
        draw = ImageDraw.Draw(image)
        draw.text((8, 5), "\n".join(lines), _INK if picture else _ALARM, font, stroke_width=1, stroke_fill=_PAPER)
        draw.rectangle((0, 0, _WIDTH, _HEIGHT), outline="white", width=2)
        whole.paste(image, (nth % columns * _WIDTH, nth // columns * _HEIGHT))
    draw, x, y = ImageDraw.Draw(whole), 14, whole.height - _LINE // 2 - 4
    for kind, colour in _COLOURS.items():
        if kind == "forward":
            draw.polygon([(x - 7, y - 5), (x + 7, y), (x - 7, y + 5)], colour)
        else:
            _dot(draw, (x, y), kind)
        draw.text((x + 10, y), kind, _INK, font, anchor="lm")
        x += round(font.getlength(kind)) + 32
    return _png(whole)


def _png(image: Image.Image) -> bytes:
    image.save(png := io.BytesIO(), "PNG")
    return png.getvalue()
