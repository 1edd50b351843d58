"""`walk`."""

from sweeprun.export.player.locomotor import Robot
from sweeprun.export.player.saved import Array, task


class Episode(Robot):
    """Go as far as you can along the heading."""

    def progress(self, moved: Array) -> None:
        self.distance += moved @ task.heading
