"""`continue`: what a folder's launches left undone, or more for its leaders, from its own copies of their files."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.results.criterion import criterion_of_folder
from sweeprun.results.ranking import leaders, rank
from sweeprun.results.record import why_no_policy
from sweeprun.results.view import FolderView, currency
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings, overridden
from sweeprun.settings.keywords import MOST_SEEDS_BY_A_DEADLINE, NO_CEILING
from sweeprun.store.atomic import write_files
from sweeprun.store.layout import JobFolder
from sweeprun.store.manifest import Entry, Manifest, newest_entries
from sweeprun.store.run_ids import family_of
from sweeprun.sweep import wall_clock
from sweeprun.sweep.planning.stored import StoredRobot, stored_robot
from sweeprun.sweep.selection.race import Comparison
from sweeprun.sweep.selection.selector import Selector
from sweeprun.task.user.reward.source import with_reward
from sweeprun.values import parse_count

_UNFINISHED = ("pending", "interrupted", "failed", "timeout")
# For a policy that has learned its gait already.
_GENTLY = {"starts": 1, "log_std_init": -1.0}


class Errand(NamedTuple):
    """One launch's worth."""

    robots: list[Robot]
    options: Options
    selector: Selector | None = None

    @property
    def ceilings(self) -> Settings:
        """For the launcher. All else is each robot's own."""
        return Settings(**{name: self.robots[0].settings[name] for name in ("steps", "seeds")})


class Wish(NamedTuple):
    """What the leaders are to get."""

    top: int | None
    steps: str | None
    seeds: int | None
    env_kwargs: Mapping[str, Any]

    @classmethod
    def read(cls, top: Any, steps: Any, seeds: Any, env_kwargs: Mapping[str, Any] | None) -> "Wish":
        top, seeds = (None if n is None else parse_count(flag, n) for flag, n in (("--top", top), ("--seeds", seeds)))
        return cls(top, steps and str(steps), seeds, env_kwargs or {})

    @property
    def is_given(self) -> bool:
        return bool(self.steps or self.seeds or self.env_kwargs)


class Continuation:
    def __init__(self, view: FolderView, scratch: Path, machine: Mapping[str, Any]) -> None:
        """`machine` has the options that say where to train, and a new deadline."""
        self._view, self._scratch, self._machine = view, scratch, {**machine, "out": str(view.out.path)}
        self._look()

    def _look(self) -> None:
        self._records = self._view.read()
        self._by_run = {(record.name, record.run_id): record for record in self._records}
        manifests = self._view.manifests
        self._newest = {entry.key: manifest.launch_id for manifest in manifests for entry in manifest.entries}
        is_current = currency(newest_entries(manifests))  # or an edited file's old body would take its name back
        # A search asks for its trials again by itself.
        self._launches = [replace(m, entries=[*filter(is_current, m.entries)]) for m in manifests if not m.is_a_search]

    def _options(self, manifest: Manifest, **changes: Any) -> Options:
        asked, criterion = manifest.asked, criterion_of_folder([manifest])
        asked = {name: value for name, value in asked.items() if name not in ("selector", "ceilings")}
        deadline = asked.pop("deadline", None)
        if manifest.is_between_stages and deadline > wall_clock.now():
            asked["deadline"] = datetime.fromtimestamp(deadline)
        if not criterion.fitness.names and (asked.get("race") or asked.get("halving")):
            raise UsageError(f"it was ranked by {criterion.text}, a Python function. Run that script again instead.")
        named = manifest.header.get("ranking", {}).get("given") and criterion.fitness.names
        ranking = {
            "rank_by": criterion.fitness if named else None,
            "allow": criterion.allow,
            "group_by": criterion.group_by,
        }
        return Options(**{**asked, **ranking, **self._machine, **changes})

    def _robot(self, manifest: Manifest, entry: Entry, seeds: Sequence[int]) -> StoredRobot | None:
        """None for one whose file could not be read."""
        out, sources = self._view.out, manifest.sources.get((entry.settings_key, entry.digest))
        if entry.problem:
            return None
        if sources is None:
            raise UsageError(
                f"an earlier release began this. Finish it with its command: {' '.join(manifest.header['command'])}"
            )
        folder, files = JobFolder(self._scratch / f"{entry.settings_key}-{entry.digest}"), {}
        for path, sha256 in sources.files.items():
            places = (out.files / sha256, out.run(entry.run_id).path / path, out.run(entry.current_run_id).path / path)
            copies = (place.read_bytes() for place in places if place.is_file())
            if (data := next((each for each in copies if hashlib.sha256(each).hexdigest() == sha256), None)) is None:
                raise UsageError(f"the folder has lost its copy of {entry.name}. Launch that again from its own file.")
            files[path] = data
        write_files(folder.path, files)
        own = {**sources.keywords, **with_reward({}, sources.keywords["reward"], folder), "seed": seeds[0]}
        own["seeds"] = own["seeds"] if manifest.asked["race"] else seeds[-1] - seeds[0] + 1
        main = str(folder.robot / sources.main_file)
        return StoredRobot(path=main, name=entry.name, tags=entry.tags, settings=own, entry=entry, keeps_its_place=True)

    def _robots_of(self, manifest: Manifest, entries: Sequence[Entry]) -> list[Robot]:
        seeds: dict[tuple[str, str], list[Entry]] = {}
        for entry in entries:
            seeds.setdefault(entry.key[:2], []).append(entry)
        made = (self._robot(manifest, own[0], sorted(entry.seed for entry in own)) for own in seeds.values())
        return [robot for robot in made if robot]

    def errands(self, added: Sequence[Robot], wish: Wish) -> Iterable[Errand]:
        if added and wish.is_given:
            raise UsageError("--add enters robots as the others were trained. Give them more in a second command.")
        if wish.top and not (wish.is_given or "deadline" in self._machine):
            raise UsageError("--top says who gets more. Add --steps, --seeds, --env-kwarg or --deadline.")
        if not self._records:
            raise UsageError("no run has been asked for here, so there is nothing to go on with. Launch some first.")
        if added:
            return [self._with_added(added)]
        return [self._for_the_leaders(*wish)] if wish.is_given or wish.top else self._unfinished()

    def _unfinished(self) -> Iterator[Errand]:
        """Each launch that has runs to train or a decision to make, oldest first. One errand may finish several."""
        for place in range(len(self._launches)):
            manifest = self._launches[place]
            entries = [entry for entry in manifest.entries if self._newest[entry.key] == manifest.launch_id]
            records = [
                self._by_run[e.name, e.current_run_id] for e in entries if (e.name, e.current_run_id) in self._by_run
            ]
            has_a_final = any(record.race and record.race.get("fresh") for record in records)
            lacks_a_final = manifest.asked.get("race") and not (has_a_final or manifest.choice)
            has_runs_left = any(record.status in _UNFINISHED for record in records)
            if entries and (manifest.is_between_stages or lacks_a_final or has_runs_left):
                yield self._errand(manifest, entries)
                self._look()

    def _errand(self, manifest: Manifest, entries: list[Entry]) -> Errand:
        options, asked = self._options(manifest), manifest.asked
        if asked.get("deadline"):  # of its stages, the last that it began
            entries = [entry for entry in entries if entry.planned_steps == entries[-1].planned_steps]
        robots = self._robots_of(manifest, manifest.entries if asked.get("race") and not asked["deadline"] else entries)
        if asked.get("deadline") and options.deadline:
            robots = [replace(robot, settings={**robot.settings, **asked["ceilings"]}) for robot in robots]
        elif asked.get("deadline") and options.race and robots[0].settings["seeds"] < 3:
            robots = [replace(robot, settings={**robot.settings, "seeds": 3}) for robot in robots]
        return Errand(robots, options, Comparison(options.criterion) if asked.get("selector") == "Comparison" else None)

    def _with_added(self, added: Sequence[Robot]) -> Errand:
        """The last race, or else launch, again with these too. They are trained as its first robot was."""
        launches = [each for each in reversed(self._launches) if each.entries]
        manifest = max(launches, key=lambda each: bool(each.asked.get("race")), default=None)
        if manifest is None or not (robots := self._robots_of(manifest, manifest.entries)):
            raise UsageError("--add enters robots in a launch or a race, and this folder has none.")
        if any(entry.combined for entry in manifest.entries):
            raise UsageError("these robots are ranked over several tasks. Add the new ones to that job file instead.")
        winners = [row.name for row in leaders(self._records, self._records.criterion)]
        new = [replace(robot, settings={**robots[0].settings, **robot.settings}) for robot in added]
        return Errand(
            [*robots, *new], self._options(manifest, finalists=winners, deadline=self._machine.get("deadline"))
        )

    def _for_the_leaders(
        self, top: int | None, steps: str | None, seeds: int | None, kwargs: Mapping[str, Any]
    ) -> Errand:
        """More steps or seeds, or other conditions. Each seed goes on from its own policy."""
        rows = [row for each in rank(self._records, self._records.criterion) for row in each.rows[:top] if row.rank]
        if not rows:
            raise UsageError("no robot here has a score yet. `sweeprun continue` alone finishes their runs.")
        robots: list[Robot] = []
        for row in rows:
            # A race's finalist has a rung too, which is the shorter.
            record = max(row.records, key=lambda record: (not why_no_policy(record), record.steps or 0))
            first, robot = min(each.seed for each in row.records), stored_robot(self._view.out, record)
            count = seeds or max(each.seed for each in row.records) - first + 1
            own = _going_on(
                overridden(Settings(**robot.settings), {"env_kwargs": kwargs}), record, steps, is_changed=bool(kwargs)
            )
            entry = (
                replace(robot.entry, parent=family_of(record.run_id)) if own.init_from == record.name else robot.entry
            )
            settings = {**asdict(own), "seed": first, "seeds": count}
            if self._machine.get("deadline") and not steps:
                settings |= {"steps": NO_CEILING, "seeds": seeds or MOST_SEEDS_BY_A_DEADLINE}
            robots.append(replace(robot, settings=settings, entry=entry, keeps_its_place=True))
        criterion = self._records.criterion
        return Errand(robots, Options(**self._machine, allow=criterion.allow, group_by=criterion.group_by))


def _going_on(settings: Settings, record: Result, steps: str | None, *, is_changed: bool) -> Settings:
    """`steps` is +N more, or N in all. Under other conditions it is by default as many again."""
    had = record.steps or settings.steps
    steps = str(steps or (f"+{had}" if is_changed else "")).strip()
    total = (had * steps.startswith("+") + parse_count("--steps", steps.lstrip("+"))) if steps else settings.steps
    if steps and total <= had:
        raise UsageError(f"{record.name} has had {had:,} steps already. For more, write --steps +{steps}.")
    if not steps or not settings.trainer.is_ours or not (is_changed or settings.hyper.depends_on_steps):
        return replace(settings, steps=total)
    if why := why_no_policy(record):
        raise UsageError(f"{record.name} has no policy to go on from: {why}.")
    rate = settings.hyper.learning_rate / (1 if settings.steps_before or settings.hyper.cooling else 2)
    ppo = {**settings.ppo, **_GENTLY, "learning_rate": rate}
    return replace(
        settings, steps=total, steps_before=had, init_from=record.name, init_steps=None, ppo=ppo, scale_lr=False
    )
