"""Records, and what is made of them: rankings, tables and the view of a whole folder."""

from sweeprun.results.collection import Results, SweepStopped
from sweeprun.results.record import Result

__all__ = ["Result", "Results", "SweepStopped"]
