"""One robot's settings, together with the trainer that they choose."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from sweeprun.settings.fields import SettingValues
from sweeprun.settings.ppo_trainer import PpoTrainer
from sweeprun.settings.script_trainer import ScriptTrainer
from sweeprun.settings.trainer import Trainer


@dataclass(frozen=True)
class Settings(SettingValues):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.trainer.validate()

    @cached_property
    def trainer(self) -> Trainer:
        return PpoTrainer(self) if self.command is None else ScriptTrainer(self)

    @property
    def planned_steps(self) -> int:
        return self.trainer.rounded(self.steps)

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """That make it again."""
        return asdict(self)

    @cached_property
    def recorded(self) -> dict[str, Any]:
        return self.trainer.recorded() | ({"motors": self.motors} if self.motors else {})
