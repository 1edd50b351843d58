"""A run: everything that decides one result, and the id that hashes it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sweeprun.settings import Settings
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.records import FINAL, Stored, files_are_whole, read_result

CHECK_MODULE = "sweeprun.robot.checks"
MODULES = {
    "fused": "sweeprun.train.fused.job",
    "sb3": "sweeprun.train.job",
    "command": "sweeprun.train.command",
}


@dataclass(frozen=True)
class Run:
    recipe: str  # the hash of all that decides the result, but for the seed and where training stops
    seed: int
    steps: int
    settings: Settings
    name: str
    entry: str  # the main file within the snapshot
    files: Mapping[str, str]  # for the run's folder, with their hashes
    check_key: str | None
    context: Mapping[str, Any]  # where the user's code is, and its hashes

    @property
    def lineage(self) -> str:
        """Runs of one lineage are the same run stopped at different steps."""
        return f"{self.recipe}-s{self.seed}"

    @property
    def id(self) -> str:
        return f"{self.lineage}-{self.steps}"

    @property
    def module(self) -> str:
        return MODULES[self.settings.resolved_engine]

    def orders(self) -> dict[str, Any]:
        settings = {**asdict(self.settings), "seed": self.seed, "seeds": 1}
        return {
            "name": self.name,
            "entry": self.entry,
            "steps": self.steps,
            "settings": settings,
            **self.context,
        }

    def check_orders(self) -> dict[str, Any]:
        return {
            "entry": self.entry,
            "env": self.settings.env,
            "env_kwargs": self.settings.env_kwargs,
            **self.context,
        }

    def is_answered_by(self, folder: RunFolder, stored: Stored | None) -> bool:
        if stored is None or stored["status"] != "done" or self.settings.command:
            return stored is not None and stored["status"] in FINAL
        return (
            stored["eval_episodes"] == self.settings.eval_episodes
            and files_are_whole(folder, stored)
            and (not self.settings.tensorboard or folder.tensorboard.is_dir())
        )

    def finished_result(self, out: OutputFolder) -> Stored | None:
        folder = out.run(self.id)
        stored = read_result(folder)
        return stored if self.is_answered_by(folder, stored) else None


def split_run_id(run_id: str) -> tuple[str, int] | None:
    """Its lineage and its steps."""
    lineage, _, steps = run_id.rpartition("-")
    return (lineage, int(steps)) if steps.isascii() and steps.isdigit() else None
