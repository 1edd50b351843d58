"""From robots and settings to runs. Every usage error is raised here, before anything starts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sweeprun.errors import InvalidRobot, UsageError
from sweeprun.robot.discover import scene_notices
from sweeprun.robot.source import Robot, label_of
from sweeprun.robot.tags import tags_in
from sweeprun.settings import Options
from sweeprun.store.atomic import digest_of
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.manifest import read_manifests
from sweeprun.store.terms import Body
from sweeprun.study.planning.history import History
from sweeprun.study.planning.naming import Namer, absolute_path, repeat_of
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.setups import Cells, Setup, another_entrant, require_a_fitness
from sweeprun.study.planning.stored import KeepFile, StoredRuns
from sweeprun.task.user.sources import hash_file
from sweeprun.values import to_strict_json


class Request(NamedTuple):
    """What is asked for one robot. Its files have not been read."""

    robot: Robot
    setup: Setup
    identity: str
    seeds: Sequence[int]
    tags: dict[str, Any]


class Planner:
    def __init__(self, options: Options, keep_file: KeepFile) -> None:
        """`keep_file` gets the files that runs will need."""
        self._options, self._keep_file, out = options, keep_file, OutputFolder(options.out)
        out.check_format()
        self.history = History(out, read_manifests(out))
        self.namer = Namer(out.path, (entry for each in self.history.manifests for entry in each.entries))
        self._tags: set[str] = set()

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
            identity = self.namer.identify(robot)
            for cell in own:
                seeds = range(cell.settings.seed, cell.settings.seed + (1 if first_seeds else cell.settings.seeds))
                listings.update(keys := [(identity, cell.key, seed) for seed in seeds])
                if not robot.is_built:
                    _ = cell.fittings  # which may be refused
                requests.append(Request(robot, cell, repeat_of(identity, max(listings[k] for k in keys)), seeds, tags))
        require_a_fitness(self._options.criterion, list({id(r.setup): r.setup for r in requests}.values()), self._tags)
        return requests

    def plan(self, requests: Sequence[Request], *, naming: bool = True) -> list[Run]:
        """Reads the robots. Naming takes a name for good."""
        robots = {request.identity: request.robot for request in requests}
        names = self.namer.name_all(robots) if naming else {key: label_of(robot) for key, robot in robots.items()}
        self._kept, self._scenes = set[str](), dict[str, dict[str, str]]()
        self._relatives, self._stored = dict[tuple[str, str | None], Run](), StoredRuns(self._options, self._keep_file)
        firsts = ((self._read(each, names[each.identity]), each.seeds) for each in self._own_share(requests))
        return [first.with_seed(seed) for first, seeds in firsts for seed in seeds]

    def _own_share(self, requests: Sequence[Request]) -> Sequence[Request]:
        """Runs are dealt out in sorted order, so the order of the arguments does not matter."""
        if self._options.shard is None:
            return requests
        index, count = self._options.shard
        ours = set(sorted((r.identity, r.setup.key, seed) for r in requests for seed in r.seeds)[index::count])
        shares = (r._replace(seeds=[s for s in r.seeds if (r.identity, r.setup.key, s) in ours]) for r in requests)
        return [request for request in shares if request.seeds]

    def _read(self, request: Request, name: str) -> Run:
        robot, setup, identity, seeds, tags = request
        steps, recipe = setup.settings.planned_steps, digest_of([identity, setup.key])[:16]
        run = Run(label_of(robot), name, identity, seeds[0], setup, steps, recipe, tags=tags)
        run.main_hash = hash_file(absolute_path(robot)) if robot.path else None
        try:
            snapshot = setup.snapshot(robot, self.history.digests[setup.settings.trainer.is_ours])
        except InvalidRobot as error:
            run.problem, run.combined = str(error), another_entrant(setup.part, identity)
            return run
        run.origins, run.notices = dict(snapshot.origins), list(snapshot.notices)
        texts = [snapshot.files[path].data for path in snapshot.origins]
        if setup.settings.trainer.is_ours and robot.path and not any(b"plane" in t or b"hfield" in t for t in texts):
            run.notices += scene_notices(absolute_path(robot), self._scenes)
        files = {f"{RunFolder.ROBOT}/{path}": file.sha256 for path, file in snapshot.files.items()}
        run.body = Body(snapshot.digest, snapshot.main_file, files)
        run.combined, run.relative = another_entrant(setup.part, snapshot.digest), self._relative(run)
        contents = {**{file.sha256: file.data for file in snapshot.files.values()}, **setup.contents}
        for sha256 in contents.keys() - self._kept:
            self._keep_file(sha256, contents[sha256])
        self._kept |= contents.keys()
        return run.hashed()

    def _relative(self, child: Run) -> Run | None:
        setup, settings, given = child.setup, child.setup.settings, child.setup.settings.init_from
        if not given or settings.parent_run:
            return None
        # Its children may have overtaken the best since, and the same command must still finish the same runs.
        earlier = self.history.entries.get(child.key) if given == "best" else None
        family = earlier.parent if earlier else None
        if (key := (setup.id, family)) not in self._relatives:
            # And a newcomer starts from the parent that the others had.
            known = self._stored.parent_of(setup.key, family) if family or setup.is_reopened else None
            self._relatives[key] = known or (
                self._parent_from_file(setup) if settings.parent_file else self._stored.parent_named(given)
            )
        return self._relatives[key]

    def _parent_from_file(self, child: Setup) -> Run:
        robot, steps = Robot.from_path(child.settings.parent_file or ""), child.settings.init_steps
        setup = child.but(init_from=None, init_steps=None, steps=steps or child.settings.steps)
        parent = self._read(Request(robot, setup, label_of(robot), [0], {}), label_of(robot))
        if parent.problem:
            raise UsageError(f"--init-from: {parent.problem}")
        return parent
