"""Warnings that show only when a run is set beside the others of its sweep."""

from collections import defaultdict
from collections.abc import Iterator

from sweeprun.flags import Caution, with_cautions
from sweeprun.results.record import Result
from sweeprun.store.run_ids import recipe_of
from sweeprun.task.registry import find_task

_NEVER_GOT_GOING = frozenset(("no_gait", "not_learned", "cannot_move", "idle"))
_FAR_BEHIND = Caution(
    "far_behind",
    "It scored under half of what another of its seeds did, so it found a worse gait than its body allows. "
    "Train it for longer, or on more seeds.",
)


class Peers:
    def __init__(self) -> None:
        self._control_steps: defaultdict[str | None, set[float]] = defaultdict(set)
        self._best: defaultdict[tuple[str, int | None], float] = defaultdict(float)  # over a robot's seeds

    def see(self, record: Result) -> None:
        if step := _control_step(record):
            self._control_steps[record.task].add(step)
        if (score := _progress(record)) is not None:
            self._best[_seeds(record)] = max(self._best[_seeds(record)], score)

    def warn(self, record: Result) -> Result:
        if not (cautions := list(self._cautions(record))):
            return record
        warnings, flags = with_cautions(record.warnings, record.flags, cautions)
        return record.but(warnings=warnings, flags=flags)

    def _cautions(self, record: Result) -> Iterator[Caution]:
        if _control_step(record) and len(steps := self._control_steps[record.task]) > 1:
            yield Caution(
                None,
                f"The control step differs between the robots, from {min(steps):g} s to {max(steps):g} s, "
                "so they do not face quite the same task. Give them one timestep.",
            )
        if (score := _progress(record)) is not None and score < self._best[_seeds(record)] / 2:
            yield _FAR_BEHIND


def _seeds(record: Result) -> tuple[str, int | None]:
    return recipe_of(record.run_id), record.steps


def _progress(record: Result) -> float | None:
    """None unless its pay is 0 for doing nothing, and it did get going: other flags speak of those that did not."""
    is_judged = record.status == "done" and record.env and _NEVER_GOT_GOING.isdisjoint(record.flags)
    is_progress = is_judged and find_task(record.env or "").pay_unit and not record.settings.get("reward")
    return max(0.0, record.eprewmean) if is_progress and record.eprewmean is not None else None


def _control_step(record: Result) -> float | None:
    """Different timesteps may give different ones, which tilts a comparison. None if it is fitted on purpose."""
    if not (record.control_step and record.env) or record.status == "invalid":
        return None
    kwargs = find_task(record.env).with_defaults(record.settings.get("env_kwargs", {}))
    return None if kwargs.get("control_dt") == "auto" else round(record.control_step, 9)


def with_sweep_warnings(records: list[Result]) -> list[Result]:
    peers = Peers()
    for record in records:
        peers.see(record)
    return [peers.warn(record) for record in records]
