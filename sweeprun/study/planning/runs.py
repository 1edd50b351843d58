"""A run: everything that decides one result, and the id that hashes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sweeprun.results.assembly import unreadable
from sweeprun.settings import Settings
from sweeprun.store.atomic import digest_of
from sweeprun.store.jobs import CheckJob, TrainingJob, UserCode
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.manifest import Entry
from sweeprun.store.run_ids import family_of, recipe_of
from sweeprun.store.run_state import FINAL, RunState, files_are_whole, read_result
from sweeprun.store.terms import Body
from sweeprun.study.planning.cells import another_entrant
from sweeprun.study.planning.setups import Setup
from sweeprun.task.user.sources import changed_file


@dataclass(frozen=True)
class Run:
    setup: Setup
    body: Body
    name: str
    recipe: str
    seed: int
    steps: int
    relative: "Run | None" = None  # that it starts from, at any seed
    own_sources: Mapping[str, str] = field(default_factory=dict)  # the user's files that it alone reads
    is_only_checked: bool = False

    @classmethod
    def of(cls, setup: Setup, body: Body, name: str, relative: "Run | None") -> "Run":
        """At its first seed and its full length."""
        settings, own = setup.settings, setup.settings.trainer.inputs_named_after(name)
        named = None if own is None else [name, own]
        recipe = digest_of([setup.digest, body.digest, relative and family_of(relative.id), named])[:16]
        return cls(setup, body, name, recipe, settings.seed, settings.planned_steps, relative, own or {})

    def under(self, setup: Setup, relative: "Run | None") -> "Run":
        """The same body. It keeps its recipe, however that was once hashed, if only its seed or its length differs."""
        if setup.digest == self.setup.digest and relative is self.relative:
            return replace(self, setup=setup, seed=setup.settings.seed, steps=setup.settings.planned_steps)
        return Run.of(setup, self.body, self.name, relative)

    def as_entry(self, entry: Entry | None = None) -> Entry:
        """With the name, tags and notices of `entry`, and nothing that was decided about it."""
        own = entry or Entry(self.name, self.name, self.name, self.seed, self.setup.stored, self.steps, self.id)
        own = replace(own, seed=self.seed, setup=self.setup.stored, planned_steps=self.steps, run_id=self.id)
        own.body, own.sources, own.relative = self.body, dict(self.own_sources), None
        own.rung_id = own.stopped = own.race = own.fitness = own.parent = None
        if self.relative:
            own.parent, own.relative = family_of(self.relative.id), self.relative.as_entry()
        return own

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    @property
    def files(self) -> dict[str, str]:
        """For the run's folder, with their hashes."""
        return {**self.body.files, **self.setup.stored.files}

    @property
    def check_key(self) -> str | None:
        return self.setup.check_digest and digest_of([self.setup.check_digest, self.body.digest])[:16]

    @property
    def code(self) -> UserCode:
        return self.setup.code(self.own_sources)

    @property
    def parent(self) -> "Run | None":
        return self.relative and replace(self.relative, seed=self.seed)

    @property
    def lineage(self) -> str:
        """Runs of one lineage are the same run stopped at different steps."""
        return f"{self.recipe}-s{self.seed}"

    @property
    def id(self) -> str:
        return f"{self.lineage}-{self.steps}"

    def training_job(self) -> TrainingJob:
        settings, main_file = {**self.settings.spelt_out, "seed": self.seed, "seeds": 1}, self.body.main_file
        return TrainingJob(main_file=main_file, code=self.code, name=self.name, steps=self.steps, settings=settings)

    def check_job(self) -> CheckJob:
        task = {name: getattr(self.settings, name) for name in ("env", "env_kwargs", "reward")}
        return CheckJob(main_file=self.body.main_file, code=self.code, **task)

    def is_finished_in(self, out: OutputFolder) -> bool:
        return self.is_answered_by(folder := out.run(self.id), read_result(folder))

    def is_answered_by(self, folder: RunFolder, state: RunState | None) -> bool:
        if state and changed_file(state.read_files):
            return False
        if state is None or state.status != "done" or not self.settings.trainer.is_ours:
            return state is not None and state.status in FINAL
        return (
            state.eval_episodes == self.settings.eval_episodes
            and files_are_whole(folder, state)
            and (not self.settings.tensorboard or state.cleaned or folder.tensorboard.is_dir())
        )


@dataclass
class PlannedRun:
    """A run as a launch lists it, with what the output folder has of it."""

    entry: Entry
    setup: Setup
    run: Run | None  # None if the robot's files cannot be read
    finished: RunState | None = None
    failed_before: bool = False

    @classmethod
    def look_up(cls, entry: Entry, run: Run) -> "PlannedRun":
        state = read_result(folder := run.setup.out.run(run.id))
        finished = state if run.is_answered_by(folder, state) else None
        return cls(entry, run.setup, run, finished, state is not None and state.status == "failed")

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    @property
    def place(self) -> int:
        """Of its seed, counted from the first."""
        return self.entry.seed - self.settings.seed

    @property
    def known_state(self) -> RunState:
        """Without training it."""
        if self.run is None:
            return unreadable(self.entry)
        return replace(self.finished, cached=True) if self.finished else RunState(status="pending")

    def stopped_at(self, steps: int) -> "PlannedRun | None":
        """The rung that stands for it at that step. None if it would be no shorter."""
        steps = self.settings.trainer.rounded(steps)
        if self.run is None or not self.settings.steps_before < steps < self.run.steps:
            return None
        return self.look_up(self.entry, replace(self.run, steps=steps))

    def id_of(self, seed: int, until: int | None) -> str:
        """Of its run on that seed, at that rung."""
        assert self.run is not None
        steps = min(self.run.steps, self.settings.trainer.rounded(until or self.run.steps))
        return f"{self.run.recipe}-s{seed}-{steps}"

    def with_seed(self, seed: int) -> "PlannedRun":
        if self.run is None:
            changes = {"seed": seed, "run_id": f"{recipe_of(self.entry.run_id)}-s{seed}-0", "setup": self.setup.stored}
            entry = replace(self.entry, **changes, planned_steps=self.settings.planned_steps, race=None)  # type: ignore[arg-type]
            return PlannedRun(entry, self.setup, None)
        run = replace(self.run, seed=seed)
        planned = self.look_up(run.as_entry(self.entry), run)
        planned.entry.cached = planned.finished is not None
        return planned

    def as_another_entrant(self, change: object) -> "PlannedRun":
        return replace(self, entry=replace(self.entry, combined=another_entrant(self.entry.combined, change)))

    def under(self, setup: Setup, relative: Run | None = None) -> "PlannedRun":
        """The same robot, for `with_seed`. It keeps its relative, unless it is given another."""
        return PlannedRun(self.entry, setup, self.run and self.run.under(setup, relative or self.run.relative))
