"""What the user may not expect of the runs that have been planned."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from sweeprun.provenance import deciding_versions
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import Entry
from sweeprun.store.run_ids import recipe_of
from sweeprun.store.run_state import FINAL, read_result
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.values import listed, plural


def upgrades(versions: dict[str, str]) -> list[str]:
    """What has changed since, of all that decides a result."""
    return [
        "sweeprun has changed how it trains or scores" if "sweeprun" in name else f"{name} went from {then} to {now}"
        for name, now in deciding_versions().items()
        if (then := versions.get(name, now)) != now
    ]


class Notes:
    def __init__(self, out: OutputFolder, earlier: Mapping[tuple[str, str, int], Entry]) -> None:
        self._out, self._earlier = out, earlier
        self._tasks = {entry.setup.task for entry in earlier.values()}

    def about(self, items: Sequence[PlannedRun]) -> list[str]:
        return [*self._on_parents(items), *self._on_tasks(items), *self._on_work([i for i in items if not i.finished])]

    def _on_parents(self, items: Sequence[PlannedRun]) -> Iterator[str]:
        children = (item.run for item in items if item.run and not item.settings.steps_before)
        for run in {run.relative.id: run.relative for run in children if run.relative}.values():
            yield (
                f"Each seed starts from {run.name}'s run of that seed and {run.steps:,} steps, "
                "which is trained if need be."
            )

    def _on_tasks(self, items: Sequence[PlannedRun]) -> Iterator[str]:
        """Only for a launch's first runs."""
        ours, theirs, self._tasks = {item.setup.stored.task for item in items}, self._tasks, set()
        if theirs and ours and not ours & theirs:
            others = listed(sorted(theirs))
            yield f"The runs in {self._out.path} are on another task ({others}), so these are ranked apart."

    def _on_work(self, new: Sequence[PlannedRun]) -> Iterator[str]:
        if any(
            self._lengths.get((item.entry.at_any_length, item.entry.seed), math.inf) < item.entry.planned_steps
            for item in new
            if item.settings.hyper.depends_on_steps and not item.settings.steps_before
        ):
            advice = "To go on from the policies here, use `sweeprun continue --steps +N`."
            yield f"Under this preset a longer run is another run, so it starts from nothing. {advice}"
        setups = {id(item.setup): item.setup.stored for item in new if item.run}.values()
        if changes := dict.fromkeys(change for stored in setups for change in upgrades(stored.versions)):
            going_on = "They go on from what they have learned. To have all trained alike, launch the robots again."
            yield f"Since these runs began, {' and '.join(changes)}. {going_on}"
        for why, count in Counter(filter(None, map(self._why_again, new))).items():
            yield f"{plural(count, 'finished run')} will train again, because {why}. `results --all` shows the old."

    @cached_property
    def _lengths(self) -> dict[tuple[tuple[str, str], int], int]:
        return {(entry.at_any_length, entry.seed): entry.planned_steps for entry in self._earlier.values()}

    def _why_again(self, item: PlannedRun) -> str:
        """If a run of this very robot under these settings has finished."""
        now, then = item.entry, self._earlier.get(item.entry.key)
        if not then or then.digest != now.digest or recipe_of(then.run_id) == recipe_of(now.run_id):
            return ""
        before, after = ({**e.setup.sources, **e.setup.frozen, **e.sources} for e in (then, now))
        edits = [f"{path} has changed" for path, sha in after.items() if not sha.startswith(before.get(path, "?"))]
        state = read_result(self._out.run(then.run_id))
        return " and ".join(upgrades(then.setup.versions) + edits) if state and state.status in FINAL else ""
