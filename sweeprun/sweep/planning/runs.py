"""A run: everything that decides one result, and the id that hashes it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from sweeprun.settings import Settings
from sweeprun.store.jobs import CheckJob, TrainingJob, UserCode
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.run_state import FINAL, RunState, files_are_whole, read_result
from sweeprun.task.user.sources import changed_file
from sweeprun.values import to_strict_json


@dataclass(frozen=True)
class Run:
    recipe: str
    seed: int
    steps: int
    settings: Settings
    name: str
    main_file: str  # of the snapshot
    files: Mapping[str, str]  # for the run's folder, with their hashes
    check_key: str | None
    code: UserCode
    is_only_checked: bool = False
    relative: "Run | None" = None  # that it starts from, at any seed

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
        settings = {**asdict(self.settings), "seed": self.seed, "seeds": 1}
        defaults = to_strict_json("defaults", self.settings.task.with_defaults({}))
        job = TrainingJob(main_file=self.main_file, code=self.code, name=self.name, steps=self.steps, settings=settings)
        return replace(job, task_defaults=defaults)

    def check_job(self) -> CheckJob:
        task = {name: getattr(self.settings, name) for name in ("env", "env_kwargs", "reward")}
        return CheckJob(main_file=self.main_file, code=self.code, **task)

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
