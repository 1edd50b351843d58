"""One robot's settings, together with the trainer that they choose."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from sweeprun.settings.fields import SettingValues
from sweeprun.settings.ppo_trainer import PpoTrainer
from sweeprun.settings.script_trainer import ScriptTrainer
from sweeprun.settings.trainer import Trainer
from sweeprun.values import to_strict_json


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
    def spelt_out(self) -> dict[str, Any]:
        """The keywords that make it again, whatever the defaults are by then. This is what is stored."""
        keywords = asdict(self)
        if self.trainer.is_ours:
            keywords |= {name: self.recorded[name] for name in ("ppo", "n_envs", "engine")}
            keywords |= {"env_kwargs": self.task.with_defaults({}) | dict(self.env_kwargs), "scale_lr": False}
        return dict(to_strict_json("settings", keywords))

    @cached_property
    def recorded(self) -> dict[str, Any]:
        return self.trainer.recorded() | self.reading.overrides | ({"motors": self.motors} if self.motors else {})
