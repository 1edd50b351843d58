"""Records, and what is made of them: rankings, tables and the view of a whole folder."""

from sweeprun.results.collection import RankedRobot, Results, SweepStopped
from sweeprun.results.record import Result
from sweeprun.results.verdict import Verdict

__all__ = ["RankedRobot", "Result", "Results", "SweepStopped", "Verdict"]
