"""A run: an entry that can be trained, with what the output folder has of it."""

from collections import defaultdict
from dataclasses import dataclass, replace

from sweeprun.results import Result
from sweeprun.results.view import make_record, unreadable
from sweeprun.store.atomic import digest_of
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.manifest import Entry
from sweeprun.store.run_ids import family_of, lineage_of, recipe_of, steps_of
from sweeprun.store.run_state import FINAL, RunState, files_are_whole, read_result
from sweeprun.store.trials import INHERITED
from sweeprun.study.planning.setups import Setup, another_entrant
from sweeprun.task.user.sources import changed_file

_UNDECIDED = "the sweep stopped before this robot's turn was decided."


@dataclass(eq=False)
class Run(Entry):
    setup: Setup
    relative: "Run | None" = None
    finished: RunState | None = None
    failed_before: bool = False
    is_only_checked: bool = False

    @property
    def id(self) -> str:
        return self.current_run_id

    @property
    def lineage(self) -> str:
        """Runs of one lineage are the same run stopped at different steps."""
        return lineage_of(self.run_id)

    @property
    def place(self) -> int:
        """Of its seed, counted from the first."""
        return self.seed - self.setup.settings.seed

    @property
    def folder(self) -> RunFolder:
        return self.setup.out.run(self.id)

    @property
    def is_a_probe(self) -> bool:
        """In place of a check, its parent's policy is played on its body."""
        return self.is_only_checked and self.is_a_child_trial

    @property
    def check_key(self) -> str | None:
        if self.is_a_probe:
            return digest_of(self.run_id)[:16]
        return self.setup.check_digest and digest_of([self.setup.check_digest, self.digest])[:16]

    @property
    def known_state(self) -> RunState:
        """Without training it."""
        if self.problem:
            return unreadable(self)
        return replace(self.finished, cached=True) if self.finished else RunState(status="pending")

    def record(self, state: RunState | None = None) -> Result:
        return make_record(self.setup.out, self, state or self.known_state)

    def hashed(self) -> "Run":
        """With the id of all that decides its result."""
        own = self.setup.settings.trainer.sources_named_after(self.name)
        family = family_of(self.relative.run_id) if self.relative else None
        recipe = digest_of([self.setup.digest, self.digest, family, None if own is None else [self.name, own]])[:16]
        return replace(self, run_id=f"{recipe}-s{self.seed}-{self.planned_steps}", sources=own or {}, parent=family)

    def under(self, setup: Setup, relative: "Run | None" = None, *, change: object = None) -> "Run":
        """The same robot and seed. Among several tasks, a `change` makes it another entrant.

        It keeps its recipe, however that was once hashed, if only its seed or its length differs.
        """
        run = replace(self, setup=setup, relative=relative or self.relative, planned_steps=setup.settings.planned_steps)
        run.combined = another_entrant(self.combined, change)
        is_the_same = self.problem or (setup.digest == self.setup.digest and run.relative is self.relative)
        return (run if is_the_same else run.hashed()).with_seed(self.seed)

    def after(self, parent: "Run", setup: Setup) -> "Run":
        """As a trial that starts from that one run's policy. Its further ancestors are no concern of its own."""
        run = replace(self, setup=setup, planned_steps=setup.settings.planned_steps)
        run.relative = replace(parent, relative=None, parent=None)
        run.combined = another_entrant(setup.part, run.digest)
        return run.hashed().with_seed(self.seed)

    @property
    def parent_run(self) -> "Run | None":
        """Each seed starts from its parent's run of that seed. All of a trial's start from one."""
        if self.relative is None:
            return None
        return self.relative.with_seed(self.relative.seed if self.is_a_child_trial else self.seed)

    @property
    def is_a_child_trial(self) -> bool:
        return self.setup.settings.init_from == INHERITED

    def id_at(self, seed: int, until: int | None = None) -> str:
        """Of its run on that seed, or of the rung at which that can pause. A script cannot."""
        settings, steps = self.setup.settings, 0 if self.problem else self.planned_steps
        if until and settings.trainer.is_ours and settings.trainer.rounded(until) > settings.steps_before:
            steps = min(steps, settings.trainer.rounded(until))
        return f"{recipe_of(self.run_id)}-s{seed}-{steps}"

    def with_seed(self, seed: int) -> "Run":
        """To be listed anew, so nothing has been decided about it."""
        run = replace(self, seed=seed, run_id=self.id_at(seed), rung_id=None, stopped=None, race=None, fitness=None)
        run.cached = run._looked_up().finished is not None
        return run

    def pause_at(self, until: int | None) -> bool:
        """Whether that has changed its rung."""
        before, rung_id = self.rung_id, self.id_at(self.seed, until)
        self.rung_id = None if rung_id == self.run_id else rung_id
        return self.rung_id != before

    def for_now(self) -> "Run":
        """Itself, or else its rung, whose record is that of a run which goes no further."""
        return replace(self, stopped=_UNDECIDED)._looked_up() if self.rung_id else self

    def _looked_up(self) -> "Run":
        state = read_result(self.folder)
        self.finished = state if self.is_answered_by(state) else None
        self.failed_before = state is not None and state.status == "failed"
        return self

    def is_answered_by(self, state: RunState | None) -> bool:
        settings = self.setup.settings
        if state is None or changed_file(state.read_files):
            return False
        if state.status != "done" or not settings.trainer.is_ours:
            return state.status in FINAL
        return (
            state.eval_episodes == settings.eval_episodes
            and files_are_whole(self.folder, state)
            and (not settings.tensorboard or state.cleaned or self.folder.tensorboard.is_dir())
        )


class Lineages:
    """Which shorter runs a run could continue from."""

    def __init__(self, out: OutputFolder) -> None:
        self._out, self._steps = out, defaultdict[str, set[int]](set)
        for run_id in out.run_ids():
            self.add(run_id)

    def add(self, run_id: str) -> None:
        self._steps[lineage_of(run_id)].add(steps_of(run_id))

    def donor_for(self, run: Run) -> RunFolder | None:
        shorter = sorted((steps for steps in self._steps[run.lineage] if steps < run.steps), reverse=True)
        folders = [self._out.run(f"{run.lineage}-{steps}") for steps in shorter]
        usable = [folder for folder in folders if folder.checkpoint.exists()]
        # A finished run is known to have got that far.
        finished = (folder for folder in usable if (state := read_result(folder)) and state.status == "done")
        return next(finished, next(iter(usable), None))
