"""From recorded episodes to an MP4, a GIF or a WebP that plays in real time. For child processes only."""

import contextlib
import io
import math
import pickle
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sweeprun.machine.calls import progress
from sweeprun.report.camera import Camera
from sweeprun.report.motion import Motion

_MP4_FRAME_S, _GIF_FRAME_S, _GIF_TICK_S = 0.04, 0.08, 0.01
_STEADYING_S = 0.25
_INK, _PAPER = (30, 41, 59), (237, 242, 247)


class Tile:
    """One robot's part of the frame."""

    def __init__(self, name: str, motion: Motion, camera: Camera, size: tuple[int, int]) -> None:
        self._motion, self._camera = motion, camera
        self._name = name if name.isprintable() else ascii(name)[1:-1]
        self._font = ImageFont.load_default(max(11, size[1] // 20))
        self._centres = np.array([camera.pose(pose) for pose in motion.poses])

    def at(self, time: float) -> Image.Image:
        times = self._motion.times
        step = int(np.abs(times - time).argmin())
        self._camera.pose(self._motion.poses[step])
        # The camera follows the average place, or it would shake with every stride.
        reach = min(_STEADYING_S, times[step], times[-1] - times[step]) + 1e-9
        steadied = self._centres[np.abs(times - times[step]) <= reach].mean(axis=0)
        image = self._camera.shoot(steadied, goal=self._motion.goals[step])
        draw = ImageDraw.Draw(image)
        travelled = f"{times[step]:.1f} s   {self._motion.distances[step]:z.1f} m"
        # Outlined, so that they can be read against any scenery.
        for place, text, anchor in (((8, 5), self._name, "la"), ((8, image.height - 5), travelled, "ld")):
            draw.text(place, text, _INK, self._font, anchor=anchor, stroke_width=2, stroke_fill=_PAPER)
        return image


def draw(named_motions: Sequence[tuple[str, bytes]], size: tuple[int, int], suffix: str) -> bytes:
    motions, is_picture = [(name, pickle.loads(motion)) for name, motion in named_motions], suffix != ".mp4"
    frame_s = _frame_time(motions[0][1], _GIF_FRAME_S if is_picture else _MP4_FRAME_S)
    if is_picture:
        frame_s = round(frame_s / _GIF_TICK_S) * _GIF_TICK_S
    count = int(max(motion.times[-1] for _, motion in motions) / frame_s + 1e-6) + 1
    columns = len(motions) if len(motions) <= 3 else math.ceil(math.sqrt(len(motions)))
    whole = size[0] * columns, size[1] * math.ceil(len(motions) / columns)
    with contextlib.ExitStack() as cameras:
        tiles = [Tile(name, each, cameras.enter_context(Camera(each.model, size)), size) for name, each in motions]

        def frames() -> Iterator[Image.Image]:
            for number in range(count):
                progress()
                frame = Image.new("RGB", whole, "white")
                for index, tile in enumerate(tiles):
                    frame.paste(tile.at(number * frame_s), (index % columns * size[0], index // columns * size[1]))
                yield frame

        {".gif": _write_gif, ".webp": _write_webp, ".mp4": _write_mp4}[suffix](frames(), frame_s, video := io.BytesIO())
    return video.getvalue()


def _frame_time(motion: Motion, wanted: float) -> float:
    """A whole number of control steps, so that the motion does not judder."""
    step = motion.times[-1] / max(1, len(motion.times) - 1)
    return float(step * max(1, round(wanted / step))) if step > 0 else wanted


def _write_gif(frames: Iterator[Image.Image], frame_s: float, target: io.BytesIO) -> None:
    # One palette and no dithering: what stays the same between frames then takes no bytes.
    first = next(frames).quantize(64, Image.Quantize.MAXCOVERAGE, kmeans=1)
    rest = (frame.quantize(palette=first, dither=Image.Dither.NONE) for frame in frames)
    first.save(target, "GIF", save_all=True, append_images=rest, duration=round(frame_s * 1000), loop=0)


def _write_webp(frames: Iterator[Image.Image], frame_s: float, target: io.BytesIO) -> None:
    first, *rest = frames
    first.save(target, "WEBP", save_all=True, append_images=rest, duration=round(frame_s * 1000), quality=55)


def _write_mp4(frames: Iterator[Image.Image], frame_s: float, target: io.BytesIO) -> None:
    import imageio.v2 as imageio

    quick = ["-preset", "veryfast"]  # by default, encoding takes half as long as drawing
    with imageio.get_writer(
        target, "mp4", fps=1 / frame_s, macro_block_size=2, quality=6, output_params=quick
    ) as writer:
        for frame in frames:
            writer.append_data(np.asarray(frame))
