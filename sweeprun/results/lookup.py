"""From the name that a user typed to a run."""

from sweeprun.errors import SweeprunError, UsageError, unknown_name
from sweeprun.results.collection import Results
from sweeprun.results.criterion import Criterion
from sweeprun.results.ranking import leaders, rank
from sweeprun.results.record import SCORED, Result
from sweeprun.values import parse_count

_NAMES_LISTED = 20


def find_runs(records: Results, name: str, seed: str | None = None) -> list[Result]:
    """By a robot's name, its path, a run's id, or else `best`."""
    found = [record for record in records if record.name == name]
    found = found or [record for record in records if name in (record.robot, record.run_id)]
    if not found and name == "best":
        found = _leader(records)
    if not found:
        names = {record.name for record in records}
        error = unknown_name("robot", name, names)
        if len(names) > _NAMES_LISTED and "Did you mean" not in str(error):
            raise UsageError(f"unknown robot {name!r}. `sweeprun results` lists the names.")
        raise error
    if seed is None:
        return found
    wanted, seeds = parse_count("--seed", seed, minimum=0), sorted({record.seed for record in found})
    if wanted not in seeds:
        raise UsageError(f"{found[0].name} has no seed {wanted}. Its seeds: {', '.join(map(str, seeds))}.")
    return [record for record in found if record.seed == wanted]


def _leader(records: Results) -> list[Result]:
    first = leaders(records, records.criterion)
    if not first:
        raise SweeprunError(f"no sound run has a value for {records.rank_by} yet, so none is best. Name a robot.")
    if len(first) > 1:
        raise UsageError("this folder ranks several tasks, so no robot is best. Name one.")
    return first[0].records


def best_of(runs: list[Result], criterion: Criterion) -> Result:
    """The best seed; of the task that was launched last, if there are several."""
    trained = [record for record in runs if record.status in SCORED] or runs
    return rank(trained, criterion)[-1].rows[0].shown


def best_run(records: Results, name: str, seed: str | None = None) -> Result:
    return best_of(find_runs(records, name, seed), records.criterion)
