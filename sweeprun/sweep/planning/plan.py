"""From robots and settings to runs. Every usage error is raised here, before anything starts."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.provenance import deciding_versions
from sweeprun.results.assembly import unreadable
from sweeprun.results.grouping import task_of_entry
from sweeprun.robot.discover import scene_notices
from sweeprun.robot.snapshot import take_snapshot
from sweeprun.robot.source import Robot, label_of
from sweeprun.settings import Options, Settings
from sweeprun.store.atomic import digest_of
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.manifest import SCRIPT_ENGINE, Entry, Sources, read_manifests
from sweeprun.store.run_ids import family_of, recipe_of
from sweeprun.store.run_state import FINAL, RunState, read_result
from sweeprun.sweep.planning.naming import Namer, absolute_path
from sweeprun.sweep.planning.parents import find_parent
from sweeprun.sweep.planning.recipes import RecipeBase
from sweeprun.sweep.planning.requests import Request, Resolver
from sweeprun.sweep.planning.runs import Run
from sweeprun.sweep.planning.stored import StoredRobot
from sweeprun.values import listed, plural
from sweeprun.version import __version__


@dataclass
class PlannedRun:
    entry: Entry
    settings: Settings
    run: Run | None  # None if the robot's files cannot be read
    finished: RunState | None = None
    failed_before: bool = False

    @classmethod
    def look_up(cls, entry: Entry, run: Run, out: OutputFolder) -> "PlannedRun":
        folder = out.run(run.id)
        state = read_result(folder)
        finished = state if run.is_answered_by(folder, state) else None
        return cls(entry, run.settings, run, finished, state is not None and state.status == "failed")

    @property
    def sources(self) -> Sources | None:
        return Sources(self.run.main_file, self.run.files, self.settings.keywords) if self.run else None

    @property
    def known_state(self) -> RunState:
        """Without training it."""
        if self.run is None:
            return unreadable(self.entry)
        return replace(self.finished, cached=True) if self.finished else RunState(status="pending")

    def stopped_at(self, steps: int, out: OutputFolder) -> "PlannedRun | None":
        """The rung that stands for it at that step. None if it would be no shorter."""
        steps = self.settings.trainer.rounded(steps)
        if self.run is None or steps >= self.run.steps:
            return None
        return self.look_up(self.entry, replace(self.run, steps=steps), out)

    def id_of(self, seed: int, until: int | None) -> str:
        """Of its run on that seed, at that rung."""
        assert self.run is not None
        return (
            f"{self.run.recipe}-s{seed}-{min(self.run.steps, self.settings.trainer.rounded(until or self.run.steps))}"
        )

    def with_seed(self, seed: int, out: OutputFolder) -> "PlannedRun":
        entry = replace(self.entry, seed=seed, rung_id=None, stopped=None, race=None, fitness=None)
        if self.run is None:
            entry.run_id = f"{recipe_of(entry.run_id)}-s{seed}-0"
            return PlannedRun(entry, self.settings, None)
        run = replace(self.run, seed=seed)
        planned = self.look_up(entry, run, out)
        entry.run_id, entry.cached = run.id, planned.finished is not None
        return planned


@dataclass
class Plan:
    items: list[PlannedRun]
    notes: list[str]
    robots: dict[str, Robot]  # by name


class Planner:
    def __init__(
        self, out: OutputFolder, settings: Settings, options: Options, *, keep_all_files: bool = False
    ) -> None:
        self._out = out
        self._options = options
        self._keep_all_files = keep_all_files  # also those of robots whose planned runs have all finished
        out.check_format()
        manifests = read_manifests(out)
        self._namer = Namer(out.path, (entry for manifest in manifests for entry in manifest.entries))
        self.resolve = Resolver(settings, options, self._namer).resolve
        self._earlier = {e.key: (e, each.header.get("versions", {})) for each in manifests for e in each.entries}
        self._tasks: set[str | None] = {task_of_entry(entry) for entry, _ in self._earlier.values()}
        self._lengths = {(e.at_any_length, e.seed): e.planned_steps for e, _ in self._earlier.values()}
        # By whether the robot was upgraded and judged, which a script's is not.
        self._known_digests: dict[bool, set[str]] = {True: set(), False: set()}
        for entry, versions in self._earlier.values():
            if entry.digest and versions.get("sweeprun") == __version__:
                self._known_digests[entry.engine != SCRIPT_ENGINE].add(entry.digest)

    def plan(
        self, requests: Sequence[Request], keep_file: Callable[[str, bytes], None], *, naming: bool = True
    ) -> Plan:
        """Reads the robots, and hands the files that runs will need to `keep_file`. Naming takes a name for good."""
        robots = {request.identity: request.robot for request in requests}
        names = self._namer.name_all(robots) if naming else {key: label_of(robot) for key, robot in robots.items()}
        kept: set[str] = set()
        scenes: dict[str, dict[str, str]] = {}
        self._relatives: dict[tuple[str, str | None], Run] = {}

        def keep_once(sha256: str, data: bytes) -> None:
            if sha256 not in kept:
                kept.add(sha256)
                keep_file(sha256, data)

        items = [
            item
            for request in self._own_share(requests)
            for item in self._plan_robot(request, names[request.identity], keep_once, scenes)
        ]
        notes = [
            f"Each seed starts from {run.name}'s run of that seed and {run.steps:,} steps, which is trained if need be."
            for run in self._relatives.values()
        ]
        return Plan(
            items,
            notes + self._task_notes(items) + self._retraining_notes(items),
            {names[r.identity]: r.robot for r in requests},
        )

    def _own_share(self, requests: Sequence[Request]) -> Sequence[Request]:
        """Runs are dealt out in sorted order, so the order of the arguments does not matter."""
        if self._options.shard is None:
            return requests
        index, count = self._options.shard
        every = sorted((r.identity, r.base.settings_key, seed) for r in requests for seed in r.seeds)
        ours = set(every[index::count])
        shares = (
            r._replace(seeds=[seed for seed in r.seeds if (r.identity, r.base.settings_key, seed) in ours])
            for r in requests
        )
        return [request for request in shares if request.seeds]

    def _plan_robot(
        self, request: Request, name: str, keep: Callable[[str, bytes], None], scenes: dict[str, dict[str, str]]
    ) -> list[PlannedRun]:
        base, settings = request.base, request.base.settings
        steps = settings.planned_steps
        common: dict[str, Any] = {"robot": label_of(request.robot), "name": name, "identity": request.identity}
        if isinstance(request.robot, StoredRobot):
            common.update(robot=request.robot.entry.robot)
        common.update(settings_key=base.settings_key, settings=base.recorded, planned_steps=steps)
        common.update(tags=request.tags, task=base.task_text, combined=request.combined(request.identity))
        try:
            upgrade = settings.trainer.is_ours
            snapshot = take_snapshot(
                base.as_trained(request.robot), upgrade=upgrade, known=self._known_digests[upgrade]
            )
        except InvalidRobot as error:
            stem = digest_of([request.identity, base.settings_key])[:16]
            return [
                PlannedRun(Entry(**common, seed=seed, run_id=f"{stem}-s{seed}-0", problem=str(error)), settings, None)
                for seed in request.seeds or [0]
            ]
        contents = {f"{RunFolder.ROBOT}/{path}": (file.sha256, file.data) for path, file in snapshot.files.items()}
        contents.update({path: (hashlib.sha256(data).hexdigest(), data) for path, data in base.inputs.files.items()})
        files = {path: sha256 for path, (sha256, _) in contents.items()}
        notices, texts = list(snapshot.notices), [snapshot.files[name].data for name in snapshot.origins]
        if upgrade and request.robot.path and not any(b"plane" in text or b"hfield" in text for text in texts):
            notices += scene_notices(absolute_path(request.robot), scenes)
        common.update(digest=snapshot.digest, origins=dict(snapshot.origins), notices=notices)
        common.update(combined=request.combined(snapshot.digest))
        relative = self._relative(request, keep)
        common.update(parent=relative and family_of(relative.id))
        recipe, sources = base.for_robot(snapshot, name, common["parent"] or "")
        common.update(sources={path: digest[:12] for path, digest in (sources | base.inputs.frozen).items()})
        inputs = snapshot.main_file, files, base.check_key(snapshot), base.user_code(sources)
        run = Run(recipe, settings.seed, steps, settings, name, *inputs, relative=relative)
        first = PlannedRun(Entry(**common, seed=run.seed, run_id=run.id), settings, run)
        items = [first.with_seed(seed, self._out) for seed in request.seeds] or [first]
        if self._keep_all_files or not request.seeds or any(item.finished is None for item in items):
            for sha256, data in contents.values():
                keep(sha256, data)
        return items

    def _relative(self, request: Request, keep: Callable[[str, bytes], None]) -> Run | None:
        settings = request.base.settings
        if not settings.init_from or settings.parent_run:
            return None
        # Its children may have overtaken it since, and the same command must still finish the same runs.
        earlier = self._earlier.get(
            (request.identity, request.base.settings_key, request.seeds[0] if request.seeds else 0)
        )
        stored = request.robot.entry if isinstance(request.robot, StoredRobot) else None
        before = stored or (earlier[0] if earlier and settings.init_from == "best" else None)
        key = request.base.settings_key, before.parent if before else None
        if key not in self._relatives:
            robot, own, steps = find_parent(self._out, settings, key[1])
            asked = Request(robot, RecipeBase(own, self._options), "", [], {}, None)
            (item,) = self._plan_robot(asked, robot.name or label_of(robot), keep, {})
            if item.run is None:
                raise UsageError(f"--init-from: {item.entry.problem}")
            self._relatives[key] = replace(item.run, steps=steps)
        return self._relatives[key]

    def _task_notes(self, items: list[PlannedRun]) -> list[str]:
        ours, notes = {item.entry.task for item in items}, []
        if self._tasks and ours and not ours & self._tasks:
            theirs = listed(sorted(map(str, self._tasks)))
            notes += [f"The runs in {self._out.path} are on another task ({theirs}), so these are ranked apart."]
        self._tasks = set()
        shorter = self._lengths
        if any(
            item.settings.hyper.depends_on_steps and not item.finished and not item.settings.steps_before
            for item in items
            if shorter.get((item.entry.at_any_length, item.entry.seed), math.inf) < item.entry.planned_steps
        ):
            advice = "To go on from the policies here, use `sweeprun continue --steps +N`."
            notes += [f"Under this preset a longer run is another run, so it starts from nothing. {advice}"]
        return notes

    def _retraining_notes(self, items: list[PlannedRun]) -> list[str]:
        """Why runs that had finished will train again, although their robots and settings are as they were."""
        reasons: Counter[str] = Counter()
        for item in items:
            earlier, versions = self._earlier.get(item.entry.key, (None, {}))
            if earlier and earlier.digest == item.entry.digest and not item.finished:
                changes = _changes(earlier, versions, item.entry)
                if changes and (state := read_result(self._out.run(earlier.run_id))) and state.status in FINAL:
                    reasons[changes] += 1
        return [
            f"{plural(count, 'finished run')} will train again, because {changes}. `results --all` shows the old."
            for changes, count in reasons.items()
        ]


def _changes(earlier: Entry, versions: dict[str, str], entry: Entry) -> str:
    now = deciding_versions()
    upgrades = [f"{k} went from {versions[k]} to {now[k]}" for k in now if versions.get(k, now[k]) != now[k]]
    edits = [f"{path} has changed" for path, digest in entry.sources.items() if earlier.sources.get(path) != digest]
    if upgrades or edits or entry.settings.get("init_from") or recipe_of(earlier.run_id) == recipe_of(entry.run_id):
        return " and ".join(upgrades + edits)
    return "sweeprun has corrected how it trains or scores such a run"
