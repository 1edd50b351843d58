"""A selector sees results and decides what to train next."""

from collections.abc import Sequence

from sweeprun.settings import Settings
from sweeprun.sweep.selection.roster import Roster


class Selector:
    """This one trains every run in full."""

    # Whether it judges robots against each other. It then needs them all at once, and may ask for runs that
    # the plan did not hold.
    compares_robots = False
    adds_seeds = False  # the plan holds only each robot's first seed
    name = ""

    @property
    def recorded(self) -> dict[str, str]:
        """For `continue`."""
        return {"selector": type(self).__name__.strip("_")}

    def validate(self, every: Sequence[Settings]) -> None:
        """Raises UsageError for settings under which it could do nothing."""

    def describe(self, settings: Settings) -> dict[str, str]:
        """Its lines in the plan."""
        return {}

    def share_left(self, reached: int, steps: int, settings: Settings, robots: int) -> float:
        """How many times its `steps` a planned run is still expected to cost, for estimates."""
        return (steps - reached) / steps

    def decide(self, roster: Roster) -> None:
        """Its choices must depend on results alone, and not on their timing: a relaunch then makes them again."""
        roster.train(roster.items)
