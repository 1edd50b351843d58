"""What an output folder had before a launch, and so what the user may not expect of its runs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from sweeprun.provenance import deciding_versions
from sweeprun.store.layout import OutputFolder
from sweeprun.store.manifest import SCRIPT_ENGINE, Manifest
from sweeprun.store.run_ids import recipe_of
from sweeprun.store.run_state import FINAL, read_result
from sweeprun.study.planning.runs import Run
from sweeprun.values import listed, plural
from sweeprun.version import __version__


def upgrades(versions: dict[str, str]) -> list[str]:
    """What has changed since, of all that decides a result."""
    return [
        "sweeprun has changed how it trains or scores" if "sweeprun" in name else f"{name} went from {then} to {now}"
        for name, now in deciding_versions().items()
        if (then := versions.get(name, now)) != now
    ]


class History:
    def __init__(self, out: OutputFolder, manifests: list[Manifest]) -> None:
        self._out, self.manifests = out, manifests
        self.entries = {entry.key: entry for manifest in manifests for entry in manifest.entries}
        self._tasks = {entry.setup.task for entry in self.entries.values()}
        self._lengths = {(entry.at_any_length, entry.seed): entry.planned_steps for entry in self.entries.values()}
        # Of the snapshots that this release took, by whether they were upgraded and judged, which a script's are not.
        self.digests: dict[bool, set[str]] = {True: set(), False: set()}
        for manifest in (m for m in manifests if m.header and m.header.versions.get("sweeprun") == __version__):
            for entry in manifest.entries:
                self.digests[entry.engine != SCRIPT_ENGINE].add(entry.digest)

    def notes(self, runs: Sequence[Run]) -> Iterator[str]:
        asked_for = (run for run in runs if not (run.setup.settings.steps_before or run.is_a_child_trial))
        for parent in {run.parent: run.relative for run in asked_for if run.relative}.values():
            start = f"Each seed starts from {parent.name}'s run of that seed and {parent.steps:,} steps"
            yield f"{start}, which is trained if need be."
        ours, theirs, self._tasks = {run.setup.task for run in runs}, self._tasks, set()  # it is said only once
        if theirs and ours and not ours & theirs:
            others = listed(sorted(theirs))
            yield f"The runs in {self._out.path} are on another task ({others}), so these are ranked apart."
        new = [run for run in runs if not (run.finished or run.problem)]
        if any(
            self._lengths.get((run.at_any_length, run.seed), math.inf) < run.planned_steps
            for run in new
            if run.setup.settings.hyper.depends_on_steps and not run.setup.settings.steps_before
        ):
            advice = "To go on from the policies here, use `sweeprun continue --steps +N`."
            yield f"Under this preset a longer run is another run, so it starts from nothing. {advice}"
        if changes := dict.fromkeys(change for run in new for change in upgrades(run.setup.versions)):
            going_on = "They go on from what they have learned. To have all trained alike, launch the robots again."
            yield f"Since these runs began, {' and '.join(changes)}. {going_on}"
        for why, count in Counter(filter(None, map(self._why_again, new))).items():
            yield f"{plural(count, 'finished run')} will train again, because {why}. `results --all` shows the old."

    def _why_again(self, now: Run) -> str:
        """If a run of this very robot under these settings has finished."""
        then = self.entries.get(now.key)
        if not then or then.digest != now.digest or recipe_of(then.run_id) == recipe_of(now.run_id):
            return ""
        before, after = ({**e.setup.sources, **e.setup.frozen, **e.sources} for e in (then, now))
        edits = [f"{path} has changed" for path, sha in after.items() if not sha.startswith(before.get(path, "?"))]
        state = read_result(self._out.run(then.run_id))
        return " and ".join(upgrades(then.setup.versions) + edits) if state and state.status in FINAL else ""
