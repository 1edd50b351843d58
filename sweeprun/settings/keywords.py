"""From keywords, as the API, job files and the output folder have them, to `Settings` and `Options`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError, UsageError, unknown_name
from sweeprun.results.collection import best_run
from sweeprun.results.view import FolderView
from sweeprun.settings.fields import SETTING_NAMES, SettingValues
from sweeprun.settings.hyperparameters import PPO_NAMES
from sweeprun.settings.per_sweep import OPTION_NAMES, Options
from sweeprun.settings.ppo_trainer import PpoTrainer
from sweeprun.settings.readers import read_table
from sweeprun.settings.script_trainer import ScriptTrainer
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.task.registry import find_task
from sweeprun.values import parse_flag, to_strict_json

RACE_SEEDS = 5
NO_CEILING, MOST_SEEDS_BY_A_DEADLINE = 10**10, 64


@dataclass(frozen=True)
class Settings(SettingValues):
    """One robot's, together with the trainer that they choose."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trainer.validate()

    @cached_property
    def trainer(self) -> PpoTrainer | ScriptTrainer:
        """All that differs between sweeprun's own PPO and a user's script is asked of this."""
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
        """The `settings` field of a record: what decides the result, apart from robot, seed and versions."""
        return self.trainer.recorded() | self.reading.overrides | ({"motors": self.motors} if self.motors else {})


def restored(stored: Mapping[str, Any]) -> Settings:
    kwargs = stored.get("env_kwargs", {})
    # The release that stored them may have let through what does nothing.
    idle = find_task(stored.get("env", Settings.env)).idle_kwargs(kwargs, has_reward=bool(stored.get("reward")))
    return Settings(**{**stored, "env_kwargs": {name: value for name, value in kwargs.items() if name not in idle}})


def trained_in(folder: RunFolder) -> Settings:
    return restored(TrainingJob.read(folder).settings)


def check_names(keywords: Mapping[str, Any], known: tuple[str, ...] = SETTING_NAMES) -> dict[str, Any]:
    """The keywords under their own names. A flag's spelling (`no-lease`, `env_kwarg`) is taken too."""
    checked = {}
    for given, value in keywords.items():
        name = str(given).replace("-", "_")
        if name in ("no_lease", "no_normalize"):
            name, value = name[3:], not parse_flag(name, value)
        name = "env_kwargs" if name == "env_kwarg" else name
        if name in OPTION_NAMES and name not in known:
            raise UsageError(f"{name} holds for a whole sweep, so it cannot be set for one robot.")
        if name not in known and name in PPO_NAMES:
            raise UsageError(f"{name} is a PPO setting. Give it as ppo={{{name!r}: ...}}, or ppo.{name} in a job file.")
        if name not in known:
            raise unknown_name("setting", name, known)
        checked[name] = value
    return checked


def merge_keywords(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`ppo` and `env_kwargs` merge key by key, but one env's kwargs are not handed on to another env."""
    merged = {**base, **overrides}
    same_env = "env" not in base or find_task(str(merged["env"])).id == find_task(str(base["env"])).id
    for name in ("ppo", "env_kwargs"):
        inherited = read_table(name, base.get(name)) if same_env or name == "ppo" else {}
        if name in merged:
            merged[name] = {**inherited, **read_table(name, overrides.get(name))}
    return merged


def with_the_parents_task(keywords: Mapping[str, Any], out: str) -> Mapping[str, Any]:
    """A policy fits the task that it learned, so a child of a stored run takes that if it is given none."""
    if keywords.keys() & {"env", "command"} or keywords.get("init_from") is None:
        return keywords
    child = SettingValues(init_from=keywords["init_from"])
    with suppress(OSError, SweeprunError):  # planning says what is wrong with the parent
        if child.parent_run:
            given = Path(child.parent_run)
            parent = TrainingJob.read(RunFolder(given if given.is_dir() else given.parent)).settings
        elif not child.parent_file:
            parent = best_run(FolderView(OutputFolder(out)).read(), str(child.init_from)).settings
        else:
            return keywords
        if "env" in parent and not parent.get("command"):
            return {**keywords, "env": parent["env"]}
    return keywords


def split_keywords(keywords: Mapping[str, Any], *, ceilings_by_default: bool = True) -> tuple[Settings, Options]:
    checked = check_names(keywords, SETTING_NAMES + OPTION_NAMES)
    options = Options(**{name: checked.pop(name) for name in OPTION_NAMES if name in checked})
    defaults = {"seeds": RACE_SEEDS if options.race else 1}
    # Under a deadline these two are ceilings, so by default there is as good as none.
    if options.deadline and ceilings_by_default:
        defaults = {"steps": NO_CEILING, "seeds": MOST_SEEDS_BY_A_DEADLINE}
    return Settings(**{**defaults, **with_the_parents_task(checked, options.out)}), options


def overridden(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    base = asdict(settings)
    if not settings.trainer.is_ours:
        del base["env"]  # none was given, which counts if the overrides take the script away
    return Settings(**merge_keywords(base, check_names(overrides)))
