"""From robots and settings to runs. Every usage error is raised here, before anything starts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.discover import scene_notices
from sweeprun.robot.source import Robot, label_of
from sweeprun.robot.tags import tags_in
from sweeprun.settings import Options, Settings
from sweeprun.store.atomic import digest_of
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.manifest import SCRIPT_ENGINE, Entry, read_manifests
from sweeprun.store.terms import Body
from sweeprun.study.planning.cells import Cell, Cells, another_entrant, require_a_fitness
from sweeprun.study.planning.naming import Namer, absolute_path, repeat_of
from sweeprun.study.planning.notes import Notes
from sweeprun.study.planning.runs import PlannedRun, Run
from sweeprun.study.planning.setups import Setup
from sweeprun.study.planning.stored import KeepFile, StoredRuns
from sweeprun.task.user.sources import hash_file
from sweeprun.values import to_strict_json
from sweeprun.version import __version__


class Request(NamedTuple):
    """What is asked for one robot. Its files have not been read."""

    robot: Robot
    cell: Cell
    identity: str
    seeds: Sequence[int]
    tags: dict[str, Any]


@dataclass
class Plan:
    items: list[PlannedRun]
    robots: dict[str, Robot] = field(default_factory=dict)  # by name, as they were given
    notes: list[str] = field(default_factory=list)

    @property
    def settings(self) -> list[Settings]:
        """Each once."""
        return list({id(item.settings): item.settings for item in self.items}.values())

    @property
    def count(self) -> int:
        """Of its robots."""
        return len({item.entry.identity for item in self.items})


class Planner:
    def __init__(self, options: Options, keep_file: KeepFile) -> None:
        """`keep_file` gets the files that runs will need."""
        self._options, self._out, self._keep_file = options, OutputFolder(options.out), keep_file
        self._out.check_format()
        manifests = read_manifests(self._out)
        self._earlier = {entry.key: entry for manifest in manifests for entry in manifest.entries}
        self._namer = Namer(self._out.path, (entry for manifest in manifests for entry in manifest.entries))
        self._tags: set[str] = set()
        self.notes = Notes(self._out, self._earlier).about
        # By whether the robot was upgraded and judged, which a script's is not.
        self._known_digests: dict[bool, set[str]] = {True: set(), False: set()}
        for manifest in manifests:
            if manifest.header and manifest.header.versions.get("sweeprun") == __version__:
                for entry in manifest.entries:
                    self._known_digests[entry.engine != SCRIPT_ENGINE].add(entry.digest or "")

    def resolve(self, robots: Iterable[Robot], cells: Cells, *, first_seeds: bool = False) -> list[Request]:
        listings: Counter[tuple[str, str, int]] = Counter()
        requests = []
        for robot in robots:
            try:
                own = cells.of(robot.settings)
                tags = to_strict_json("tags", {**(tags_in(absolute_path(robot)) if robot.path else {}), **robot.tags})
            except UsageError as error:
                raise UsageError(f"{label_of(robot)}: {error}" if robot.settings or robot.tags else error) from None
            self._tags.update(tags)
            identity = self._namer.identify(robot)
            for cell in own:
                settings = cell.setup.settings
                seeds = range(settings.seed, settings.seed + (1 if first_seeds else settings.seeds))
                listings.update(keys := [(identity, cell.setup.stored.key, seed) for seed in seeds])
                if not robot.is_built:
                    cell.setup.require_motors()
                requests.append(
                    Request(robot, cell, repeat_of(identity, max(map(listings.__getitem__, keys))), seeds, tags)
                )
        distinct = {id(request.cell): request.cell for request in requests}
        require_a_fitness(self._options.criterion, list(distinct.values()), self._tags)
        return requests

    def plan(self, requests: Sequence[Request], *, naming: bool = True, for_any_seed: bool = False) -> Plan:
        """Reads the robots. Naming takes a name for good. `for_any_seed` keeps the files of finished runs too."""
        robots = {request.identity: request.robot for request in requests}
        names = self._namer.name_all(robots) if naming else {key: label_of(robot) for key, robot in robots.items()}
        self._kept, self._scenes = set[str](), dict[str, dict[str, str]]()
        self._relatives, self._stored = dict[tuple[str, str | None], Run](), StoredRuns(self._options, self._keep_file)
        items: list[PlannedRun] = []
        for request in self._own_share(requests):
            first, contents = self._read(request, names[request.identity])
            items += (own := [first.with_seed(seed) for seed in request.seeds])
            self._keep(contents if for_any_seed or not all(item.finished for item in own) else {})
        return Plan(items, {names[request.identity]: request.robot for request in requests})

    def _keep(self, contents: dict[str, bytes]) -> None:
        for sha256 in contents.keys() - self._kept:
            self._keep_file(sha256, contents[sha256])
        self._kept |= contents.keys()

    def _own_share(self, requests: Sequence[Request]) -> Sequence[Request]:
        """Runs are dealt out in sorted order, so the order of the arguments does not matter."""
        if self._options.shard is None:
            return requests
        index, count = self._options.shard
        ours = set(
            sorted((r.identity, r.cell.setup.stored.key, seed) for r in requests for seed in r.seeds)[index::count]
        )
        shares = (
            r._replace(seeds=[seed for seed in r.seeds if (r.identity, r.cell.setup.stored.key, seed) in ours])
            for r in requests
        )
        return [request for request in shares if request.seeds]

    def _read(self, request: Request, name: str) -> tuple[PlannedRun, dict[str, bytes]]:
        """Its run, for `with_seed`, and the files that this needs, by their hashes."""
        robot, (setup, part), identity = request.robot, request.cell, request.identity
        entry = Entry(label_of(robot), name, identity, 0, setup.stored, 0, digest_of([identity, setup.stored.key])[:16])
        entry.main_hash = hash_file(absolute_path(robot)) if robot.path else None
        entry.tags, upgrade = request.tags, setup.settings.trainer.is_ours
        try:
            snapshot = setup.snapshot(robot, self._known_digests[upgrade])
        except InvalidRobot as error:
            entry.problem, entry.combined = str(error), another_entrant(part, identity)
            return PlannedRun(entry, setup, None), {}
        entry.origins, entry.notices = dict(snapshot.origins), list(snapshot.notices)
        entry.combined = another_entrant(part, snapshot.digest)
        texts = [snapshot.files[path].data for path in snapshot.origins]
        if upgrade and robot.path and not any(b"plane" in text or b"hfield" in text for text in texts):
            entry.notices += scene_notices(absolute_path(robot), self._scenes)
        files = {f"{RunFolder.ROBOT}/{path}": file.sha256 for path, file in snapshot.files.items()}
        run = Run.of(setup, Body(snapshot.digest, snapshot.main_file, files), name, self._relative(request))
        contents = {file.sha256: file.data for file in snapshot.files.values()}
        return PlannedRun(entry, setup, run), {**contents, **setup.contents}

    def _relative(self, request: Request) -> Run | None:
        setup = request.cell.setup
        settings, given = setup.settings, setup.settings.init_from
        if not given or settings.parent_run:
            return None
        # Its children may have overtaken the best since, and the same command must still finish the same runs.
        earlier = self._earlier.get((request.identity, setup.stored.key, request.seeds[0])) if given == "best" else None
        family = earlier.parent if earlier else None
        if (key := (setup.stored.id, family)) not in self._relatives:
            # And a newcomer starts from the parent that the others had.
            known = self._stored.parent_of(setup.stored.key, family) if family or setup.is_reopened else None
            self._relatives[key] = known or (
                self._parent_from_file(setup) if settings.parent_file else self._stored.parent_named(given)
            )
        return self._relatives[key]

    def _parent_from_file(self, child: Setup) -> Run:
        robot, steps = Robot.from_path(child.settings.parent_file or ""), child.settings.init_steps
        setup = child.but(init_from=None, init_steps=None, steps=steps or child.settings.steps)
        item, contents = self._read(Request(robot, Cell(setup, None), "", [0], {}), label_of(robot))
        if item.run is None:
            raise UsageError(f"--init-from: {item.entry.problem}")
        self._keep(contents)
        return item.run
