"""From robots and settings to runs. Every usage error is raised here, before anything starts."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.snapshot import take_snapshot
from sweeprun.robot.source import Robot, label_of
from sweeprun.settings import Options, Settings
from sweeprun.store.atomic import digest_of
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.manifest import Entry, read_manifests
from sweeprun.store.records import FINAL, Stored, read_result
from sweeprun.sweep.naming import Namer, repeat_of
from sweeprun.sweep.recipes import Recipe, Recipes, to_guard
from sweeprun.sweep.runs import Run
from sweeprun.values import plural, to_strict_json
from sweeprun.version import __version__
from sweeprun.versions import deciding_versions


@dataclass
class Planned:
    entry: Entry
    settings: Settings
    run: Run | None  # None if the robot's files cannot be read
    finished: Stored | None = None
    failed_before: bool = False


@dataclass
class Plan:
    items: list[Planned]
    notes: list[str]


class Request(NamedTuple):
    robot: Robot
    recipe: Recipe
    identity: str
    seeds: list[int]
    tags: dict[str, Any]


class Planner:
    def __init__(self, out: OutputFolder, settings: Settings, options: Options) -> None:
        self._out = out
        self._settings = settings
        self._options = options
        self._recipes = Recipes(local=options.cluster is None)
        out.check_format()
        manifests = read_manifests(out)
        self._namer = Namer(out.path, (entry for manifest in manifests for entry in manifest.entries))
        self._earlier = {
            entry.key: (entry, manifest.header.get("versions", {}))
            for manifest in manifests
            for entry in manifest.entries
        }
        # By whether the robot was upgraded and judged, which a script's is not.
        self._known_digests: dict[bool, set[str]] = {True: set(), False: set()}
        for entry, versions in self._earlier.values():
            if entry.digest and versions.get("sweeprun") == __version__:
                self._known_digests["command" not in entry.settings].add(entry.digest)

    def resolve(self, robots: Iterable[Robot]) -> list[Request]:
        """Settle each robot's settings, without reading the robots."""
        recipes: dict[str, Recipe] = {}
        listed: Counter[tuple[str, str, int]] = Counter()
        requests = []
        for robot in robots:
            try:
                if (overrides := repr(robot.settings)) not in recipes:
                    recipes[overrides] = self._recipes.make(self._settings.overridden(robot.settings))
                    self._check_halving(recipes[overrides].settings)
                tags = to_strict_json("tags", robot.tags)
            except UsageError as error:
                raise UsageError(f"{label_of(robot)}: {error}" if robot.settings or robot.tags else error) from None
            recipe, identity = recipes[overrides], self._namer.identify(robot)
            seeds = list(range(recipe.settings.seed, recipe.settings.seed + recipe.settings.seeds))
            keys = [(identity, recipe.settings_key, seed) for seed in seeds]
            listed.update(keys)
            requests.append(
                Request(robot, recipe, repeat_of(identity, max(map(listed.__getitem__, keys))), seeds, tags)
            )
        return requests

    def _check_halving(self, settings: Settings) -> None:
        if self._options.halving and settings.command:
            raise UsageError("--halving needs sweeprun's own checkpoints, so it cannot go with --command.")
        if self._options.rank_by in ("eval_mean", "distance") and not settings.eval_episodes:
            raise UsageError(f"--rank-by {self._options.rank_by} comes from the evaluation. Raise --eval-episodes.")

    def plan(self, requests: Sequence[Request], keep_file: Callable[[str, bytes], None]) -> Plan:
        """Reads the robots, and hands the files that runs will need to `keep_file`."""
        names = self._namer.name_all({request.identity: request.robot for request in requests})
        kept: set[str] = set()

        def keep_once(sha256: str, data: bytes) -> None:
            if sha256 not in kept:
                kept.add(sha256)
                keep_file(sha256, data)

        items = [
            item
            for request in self._own_share(requests)
            for item in self._plan_robot(request, names[request.identity], keep_once)
        ]
        return Plan(items, self._retraining_notes(items))

    def _own_share(self, requests: Sequence[Request]) -> Sequence[Request]:
        """Runs are dealt out in sorted order, so the order of the arguments does not matter."""
        if self._options.shard is None:
            return requests
        index, count = self._options.shard
        every = sorted((r.identity, r.recipe.settings_key, seed) for r in requests for seed in r.seeds)
        ours = set(every[index::count])
        shares = (
            r._replace(seeds=[seed for seed in r.seeds if (r.identity, r.recipe.settings_key, seed) in ours])
            for r in requests
        )
        return [request for request in shares if request.seeds]

    def _plan_robot(self, request: Request, name: str, keep: Callable[[str, bytes], None]) -> list[Planned]:
        recipe, settings = request.recipe, request.recipe.settings
        steps = settings.rounded(settings.steps)
        common: dict[str, Any] = {"robot": label_of(request.robot), "name": name, "identity": request.identity}
        common.update(settings_key=recipe.settings_key, settings=settings.recorded, planned_steps=steps)
        common.update(tags=request.tags)
        try:
            upgrade = settings.command is None
            snapshot = take_snapshot(request.robot, upgrade=upgrade, known=self._known_digests[upgrade])
        except InvalidRobot as error:
            stem = digest_of([request.identity, recipe.settings_key])[:16]
            return [
                Planned(Entry(**common, seed=seed, run_id=f"{stem}-s{seed}-0", problem=str(error)), settings, None)
                for seed in request.seeds
            ]
        contents = {f"{RunFolder.ROBOT}/{path}": (file.sha256, file.data) for path, file in snapshot.files.items()}
        contents.update({path: (hashlib.sha256(data).hexdigest(), data) for path, data in recipe.parent_files.items()})
        files = {path: sha256 for path, (sha256, _) in contents.items()}
        common.update(digest=snapshot.digest, origins=dict(snapshot.origins), notices=list(snapshot.notices))
        robot_recipe, sources = recipe.for_robot(snapshot.digest, name)
        common.update(sources={path: digest[:12] for path, digest in sources.items()})
        check_key, items = recipe.check_key(snapshot.digest), []
        context = {"import_paths": recipe.import_paths, "sources": to_guard(sources)}
        for seed in request.seeds:
            run = Run(robot_recipe, seed, steps, settings, name, snapshot.entry, files, check_key, context)
            folder = self._out.run(run.id)
            stored = read_result(folder)
            finished = stored if run.is_answered_by(folder, stored) else None
            entry = Entry(**common, seed=seed, run_id=run.id, cached=finished is not None)
            items.append(Planned(entry, settings, run, finished, bool(stored and stored["status"] == "failed")))
        if self._options.halving or any(item.finished is None for item in items):
            for sha256, data in contents.values():
                keep(sha256, data)
        return items

    def _retraining_notes(self, items: list[Planned]) -> list[str]:
        """Why runs that had finished will train again, although their robots and settings are as they were."""
        reasons: Counter[str] = Counter()
        for item in items:
            earlier, versions = self._earlier.get(item.entry.key, (None, {}))
            if earlier and earlier.digest == item.entry.digest and not item.finished:
                changes = _changes(earlier, versions, item.entry)
                if changes and (read_result(self._out.run(earlier.run_id)) or {}).get("status") in FINAL:
                    reasons[changes] += 1
        return [
            f"{plural(count, 'finished run')} will train again, because {changes}. `results --all` shows the old."
            for changes, count in reasons.items()
        ]


def _changes(earlier: Entry, versions: dict[str, str], entry: Entry) -> str:
    now = deciding_versions()
    upgrades = [f"{k} went from {versions[k]} to {now[k]}" for k in now if versions.get(k, now[k]) != now[k]]
    edits = [f"{path} has changed" for path, digest in entry.sources.items() if earlier.sources.get(path) != digest]
    return " and ".join(upgrades + edits)
