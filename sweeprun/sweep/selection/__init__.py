"""The search policies."""

from sweeprun.settings import Options
from sweeprun.sweep.selection.halving import Halving
from sweeprun.sweep.selection.plain import TrainAll
from sweeprun.sweep.selection.race import Race
from sweeprun.sweep.selection.search import SearchPolicy


def policy_for(options: Options) -> SearchPolicy:
    if options.race:
        return Race(options.criterion)
    return Halving(options.halving, options.min_steps, options.criterion) if options.halving else TrainAll()
