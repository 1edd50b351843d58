"""A set-up: settings that have been resolved, with the files and code that they name. It is hashed and stored once.

A study's *cells* are the set-ups that it gives each robot: every point of its grid, on every one of its tasks.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sweeprun.design.order import Fitting, no_joints, read_motors
from sweeprun.design.workshop import built
from sweeprun.errors import UsageError
from sweeprun.provenance import CHECKS, deciding_versions
from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import Vocabulary
from sweeprun.results.grouping import shared_task, with_code
from sweeprun.robot.reading import READING_NAMES
from sweeprun.robot.snapshot import Snapshot, take_snapshot
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings, check_names
from sweeprun.settings.keywords import merge_keywords, overridden
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.settings.presets import PRESETS
from sweeprun.store.atomic import digest_of
from sweeprun.store.jobs import UserCode
from sweeprun.store.layout import OutputFolder, RunFolder, working_folder
from sweeprun.store.terms import StoredSetup
from sweeprun.task.user.reward.source import read_reward, stored_at

_CODE_AND_SETTINGS = (".py", ".sh", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")
_NAMING_FILES = ("reward", "motors", "init_from", "init_steps")  # these count by what is in the files
_CHOOSING_A_PRESET = {"env", "preset", "n_envs"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Setup(StoredSetup):
    settings: Settings
    options: Options
    # By hash: its files, for the folder's store. One that has been read from the folder has none.
    contents: Mapping[str, bytes] = field(default_factory=dict)
    is_reopened: bool = False

    @classmethod
    def of(cls, settings: Settings, options: Options) -> "Setup":
        """Reads the user's files now. Raises UsageError for one that is not there."""
        out, parent = OutputFolder(options.out), settings.init_from
        if parent and not os.path.isabs(parent) and not out.manifests():
            raise UsageError(f"--init-from {parent} is no file, and {out.path} has no robots yet. Launch it first.")
        sources, frozen = settings.trainer.sources(local=options.cluster is None), {}
        files = parent_files(settings.parent_run, out)
        if settings.reward:
            reward = read_reward(settings.reward)
            files[stored_at(settings.reward)], frozen[settings.reward] = reward.data, reward.sha256
        if task_file := settings.task.file:
            frozen[task_file["path"]] = hashlib.sha256(task_file["text"].encode()).hexdigest()
        hashes = {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}
        contents = {hashes[path]: data for path, data in files.items()}
        if motors := settings.motors:
            read_motors(motors)
            data = Path(motors).expanduser().read_bytes()
            contents[motors := hashlib.sha256(data).hexdigest()] = data
        task = with_code(settings.trainer.describe_task(), (sources | frozen).values())
        place = working_folder(), list(map(os.path.abspath, sys.path)), dict(deciding_versions())
        stored = settings.recorded, task, settings.spelt_out, hashes, motors, sources, frozen, *place
        return cls(*stored, task_file=task_file, settings=settings, options=options, contents=contents)

    def but(self, **changes: Any) -> "Setup":
        """The files that it has are kept, unless the changes name others."""
        before = self._less_its_preset() if changes.keys() & _CHOOSING_A_PRESET else self.settings
        settings = overridden(before, changes)
        # Under other settings it is another entrant, on all of its tasks alike.
        part = another_entrant(self.part, {name: v for name, v in changes.items() if name not in ("seed", "seeds")})
        is_the_users = not settings.task.is_built_in or self.sources or settings.task.file or self.task_file
        if (is_the_users and settings.env != before.env) or changes.keys() & {"command", *_NAMING_FILES}:
            return replace(Setup.of(settings, self.options), part=part)
        return self._with(settings, part=part)

    def _less_its_preset(self) -> Settings:
        """With only what differs from that, so that another can take its place."""
        settings, preset = self.settings, PRESETS[self.settings.preset_name]
        usual = vars(preset.resolve({}, settings.env_count))
        ppo = {name: value for name, value in vars(settings.hyper).items() if value != usual[name]}
        n_envs = None if settings.env_count == preset.n_envs else settings.env_count
        return replace(settings, ppo=ppo, n_envs=n_envs, scale_lr=False) if settings.trainer.is_ours else settings

    def going_on(self, name: str, had: int, **changes: Any) -> "Setup":
        """For runs that start from a robot's own, of `had` steps."""
        settings = overridden(self.settings, {**changes, "init_from": name, "init_steps": None, "steps_before": had})
        return self._with(settings, files={p: sha for p, sha in self.files.items() if p.startswith(RunFolder.REWARD)})

    def _with(self, settings: Settings, **more: Any) -> "Setup":
        # What has not changed is shown as it was, though today's defaults may leave out more of it or less.
        before = self.settings.recorded
        recorded = {k: self.recorded.get(k, v) if before.get(k) == v else v for k, v in settings.recorded.items()}
        if (settings.env, settings.env_kwargs) != (self.settings.env, self.settings.env_kwargs):
            more["task"] = with_code(settings.trainer.describe_task(), (self.sources | self.frozen).values())
        return replace(self, settings=settings, recorded=recorded, spelt_out=settings.spelt_out, **more)

    @cached_property
    def out(self) -> OutputFolder:
        return OutputFolder(self.options.out)

    @cached_property
    def _task(self) -> list[Any]:
        """What decides the checks' findings for a body, on given libraries."""
        code = [sorted(hashes.values()) for hashes in (self.sources, self.frozen)]
        return [self.settings.env, self.settings.spelt_out["env_kwargs"], code]

    @cached_property
    def digest(self) -> str:
        """Of all that decides a result, but for the body, the seed, a relative, and where training stops."""
        left_out = (*_NAMING_FILES, *READING_NAMES, *["steps"] * (not self.settings.hyper.depends_on_steps))
        decisive = {name: value for name, value in self.settings.recorded.items() if name not in left_out}
        parent = {path: sha256 for path, sha256 in self.files.items() if not path.startswith(RunFolder.REWARD)}
        return digest_of([self._task, decisive, parent, self.versions])

    @cached_property
    def check_digest(self) -> str | None:
        return digest_of([self._task, deciding_versions(), CHECKS]) if self.settings.trainer.is_ours else None

    def code(self, own_sources: Mapping[str, str]) -> UserCode:
        """With the sources that must not change under a sweep. A script may well write to its other files."""
        endings = "" if self.settings.trainer.is_ours else _CODE_AND_SETTINGS
        sources = {path: digest for path, digest in {**self.sources, **own_sources}.items() if path.endswith(endings)}
        guarded = {os.path.abspath(os.path.join(self.cwd, path)): digest for path, digest in sources.items()}
        return UserCode(self.cwd, [self.cwd, *self.sys_path], guarded, self.task_file)

    @cached_property
    def fittings(self) -> list[Fitting]:
        """Raises UsageError for a file of motors that cannot be used."""
        if not (path := self.settings.motors):
            return []
        source = self.out.files / str(self.motors) if self.is_reopened else path
        if not os.path.isfile(os.path.expanduser(source)):
            raise UsageError(f"this folder has no copy of {path}. Launch the new robots with --motors instead.")
        if not (fittings := read_motors(str(source)).fittings):
            raise no_joints(path)
        return fittings

    def snapshot(self, robot: Robot, known: Container[str] = ()) -> Snapshot:
        """As MJCF, and with its motors. A script gets a URDF as it is, if it can. Raises InvalidRobot."""
        is_ours = self.settings.trainer.is_ours
        if not robot.is_built and (is_ours or self.settings.motors or self.settings.reading.overrides):
            robot = built(robot, self.settings.reading, fittings=self.fittings)
        return take_snapshot(robot, upgrade=is_ours, known=known)


def another_entrant(part: dict[str, Any] | None, change: Any) -> dict[str, Any] | None:
    return {**part, "entrant": digest_of([repr(change), part["entrant"]])[:12]} if part and change else part


class Cells:
    """A robot may have settings of its own, which go over the study's."""

    def __init__(self, make: Callable[[Mapping[str, Any]], list[Setup]]) -> None:
        self._make, self._made = make, dict[str, list[Setup]]()

    @classmethod
    def asked_for(cls, settings: Settings, options: Options, more: Mapping[str, Any] | None = None) -> "Cells":
        """`more` are settings for all robots."""
        points = [merge_keywords(check_names(more or {}), check_names(point)) for point in options.grid]

        def make(own: Mapping[str, Any]) -> list[Setup]:
            every = (overridden(settings, merge_keywords(point, own)) for point in points)
            return [cell for each in every for cell in _for_each_task(each, options)]

        return cls(make)

    @classmethod
    def like(cls, cells: Sequence[Setup]) -> "Cells":
        return cls(lambda own: [cell.but(**own) if own else cell for cell in cells])

    def of(self, own: Mapping[str, Any]) -> list[Setup]:
        if repr(own) not in self._made:
            self._made[repr(own)] = self._make(check_names(own))
        return self._made[repr(own)]


def _for_each_task(settings: Settings, options: Options) -> list[Setup]:
    if not (tasks := options.tasks):
        return [Setup.of(settings, options)]
    weights = {name: task.weight for name, task in tasks.items()}
    owns = {name: task.fitness and task.fitness.text for name, task in tasks.items()}
    setups, meanings = {}, []
    for name, task in tasks.items():
        try:
            setups[name] = setup = Setup.of(overridden(settings, task.settings), options)
        except UsageError as error:
            raise UsageError(f"tasks.{name}: {error}") from None
        # Two sets are ranked together if the fitness means the same on each of their tasks.
        meanings.append(shared_task(setup.recorded, task.fitness or options.criterion.fitness) or setup.task)
    way = options.way_to_combine
    common = {"set": digest_of([way, weights, owns, meanings])[:6], "combine": way, "weights": weights}
    common.update(entrant=digest_of([setup.digest for setup in setups.values()] + [settings.steps]))
    return [replace(setup, part={"task": name, "rank_by": owns[name], **common}) for name, setup in setups.items()]


def require_a_fitness(criterion: Criterion, cells: Sequence[Setup], tags: set[str]) -> None:
    """A name must hold for some of the runs, and for all those of a task that is combined with others."""

    def vocabulary(setups: Sequence[Setup]) -> Vocabulary:
        def answers(name: str) -> list[bool | None]:
            return [setup.settings.trainer.may_report(setup.sources, name) for setup in setups]

        metrics = {name for setup in setups for name in setup.settings.task.own_metrics}
        is_open = any(answer is not None for answer in answers("eprewmean"))
        return Vocabulary(metrics, tags, (lambda name: any(answers(name))) if is_open else None)

    for cell in cells:
        own = criterion.on_task(cell.recorded).but(cell.part and cell.part["rank_by"])
        if own.fitness.needs_evaluation(tags) and not cell.settings.eval_episodes:
            raise UsageError(f"--rank-by {own.text} comes from the evaluation. Raise --eval-episodes.")
        if cell.part:
            own.require(vocabulary([cell]))
    if cells and not cells[0].part:
        criterion.require(vocabulary(cells))
