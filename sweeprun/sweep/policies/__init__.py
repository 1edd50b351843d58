"""The search policies."""

from sweeprun.settings import Options
from sweeprun.sweep.policies.halving import Halving
from sweeprun.sweep.policies.plain import TrainAll
from sweeprun.sweep.search import SearchPolicy


def policy_for(options: Options) -> SearchPolicy:
    return Halving(options.halving, options.min_steps, options.rank_by) if options.halving else TrainAll()
