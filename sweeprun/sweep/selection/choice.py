"""Which selector a launch's options ask for."""

from sweeprun.settings import Options
from sweeprun.sweep.selection.halving import Halving
from sweeprun.sweep.selection.halving_rules import HalvingRules
from sweeprun.sweep.selection.race import Race
from sweeprun.sweep.selection.selector import Selector


def selector_for(options: Options) -> Selector:
    if options.race:
        return Race(options.criterion, finalists=options.finalists)
    if options.halving:
        return Halving(HalvingRules(options.halving, options.min_steps), options.criterion)
    return Selector()
