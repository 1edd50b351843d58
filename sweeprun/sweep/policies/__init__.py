"""The search policies."""

from sweeprun.settings import Options
from sweeprun.sweep.policies.halving import Halving
from sweeprun.sweep.policies.plain import TrainAll
from sweeprun.sweep.policies.race import Race
from sweeprun.sweep.search import SearchPolicy


def policy_for(options: Options) -> SearchPolicy:
    if options.race:
        return Race(options.criterion)
    return Halving(options.halving, options.min_steps, options.criterion) if options.halving else TrainAll()
