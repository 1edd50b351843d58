"""What to run (`Settings`) and how to carry a sweep out (`Options`).

The command line, job files and the Python API all build these two. Both take values as people write them
(`steps="200k"`, `timeout="15m"`) and hold them checked and in one canonical form.
"""

import math
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.hyperparameters import Hyperparameters, read_hyperparameters
from sweeprun.results import Result, why_no_policy
from sweeprun.task import catalog
from sweeprun.values import parse_count, parse_cpu_list, parse_duration, parse_flag, to_strict_json

ENGINES = ("auto", "fused", "sb3")
RANK_FIELDS = ("eprewmean", "recent_return", "eval_mean", "distance")
PLACEHOLDERS = ("xml", "dir", "steps", "seed", "name")
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
DEFAULT_ROLLOUT = Hyperparameters.n_steps
_MAX_SEED = 2**32 - 1
_NOT_WITH_COMMAND = (
    *("env", "env_kwargs", "ppo", "normalize", "engine", "eval_episodes", "n_envs", "scale_lr"),
    *("checkpoint_every", "tensorboard", "init_from"),
)


def flag_of(name: str) -> str:
    return "--" + name.replace("env_kwargs", "env-kwarg").replace("_", "-")


def _read(instance: object, name: str, reader: Any, *, optional: bool = False, **keywords: Any) -> None:
    value = getattr(instance, name)
    if value is not None or not optional:
        object.__setattr__(instance, name, reader(name, value, **keywords))


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip() or "\0" in os.fspath(value):
        raise UsageError(f"{name} must be text that is not empty, not {value!r}.")
    return str(os.fspath(value))


def _table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise UsageError(f"{name} must be a table of names and values, not {value!r}.")
    return dict(value or {})


def _nested_table(name: str, value: Any) -> dict[str, Any]:
    """In TOML, a line that was meant for the top of the file falls into the table above it."""
    table = _table(name, value)
    for key in table.keys() & {*SETTING_NAMES, *OPTION_NAMES}:
        raise UsageError(
            f"{key} is a setting of its own ({flag_of(key)}), not part of {name}. "
            "In a job file, put it above the first [table]."
        )
    return table


def _choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise unknown_name(name, str(value), choices)
    return str(value)


def _run_folder(name: str, value: Any) -> str:
    if isinstance(value, Result) and (why := why_no_policy(value)):
        raise UsageError(f"{name}: {value.name} has no policy to start from: {why}.")
    return os.path.abspath(_text(name, getattr(value, "dir", value)))


@dataclass(frozen=True)
class Settings:
    """Everything that can be set for one robot."""

    env: str = catalog.LOCOMOTION
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    steps: int = 1_000_000
    seed: int = 0
    seeds: int = 1
    ppo: Mapping[str, Any] = field(default_factory=dict)
    normalize: bool = True
    engine: str = "auto"
    eval_episodes: int = 10
    n_envs: int = 1
    scale_lr: bool = False
    cores_per_job: int = 1
    timeout: float | None = None
    stall_timeout: float = 600.0
    retries: int = 2
    checkpoint_every: float = 60.0
    command: str | None = None
    tensorboard: bool = False
    init_from: str | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "seeds", "n_envs", "cores_per_job"):
            _read(self, name, parse_count)
        for name in ("seed", "eval_episodes", "retries"):
            _read(self, name, parse_count, minimum=0)
        for name in ("normalize", "scale_lr", "tensorboard"):
            _read(self, name, parse_flag)
        for name in ("timeout", "stall_timeout", "checkpoint_every"):
            _read(self, name, parse_duration, optional=name == "timeout")
        _read(self, "env", _text)
        _read(self, "command", _text, optional=True)
        _read(self, "init_from", _run_folder, optional=True)
        _read(self, "engine", _choice, choices=ENGINES)
        _read(self, "ppo", lambda name, value: read_hyperparameters(_nested_table(name, value)))
        read_table = _nested_table if self.env in catalog.BUILT_IN else _table
        _read(self, "env_kwargs", lambda name, value: catalog.read_kwargs(self.env, read_table(name, value)))
        if self.seed + self.seeds - 1 > _MAX_SEED:
            raise UsageError(f"seeds go up to {_MAX_SEED}. Choose a smaller --seed.")
        if self.command is None:
            self._check_training()
        else:
            self._check_command()

    def _check_training(self) -> None:
        hyper = self.hyper
        if self.engine == "fused" and hyper.beyond_fused:
            raise UsageError(f"the fused engine does not cover {hyper.beyond_fused}. Leave out --engine.")
        if hyper.normalize_advantage and min(hyper.batch_size, self.rollout) < 2:
            raise UsageError("batch_size and the rollout must be at least 2 to normalise advantages.")
        if self.scale_lr and "n_steps" not in self.ppo:
            raise UsageError(
                f"--scale-lr has nothing to scale: the rollout stays at {DEFAULT_ROLLOUT:,} steps unless you "
                "also give --ppo n_steps=N."
            )
        if self.cores_per_job > self.n_envs:
            raise UsageError(
                f"--cores-per-job {self.cores_per_job} needs an env for each core. "
                f"Add --n-envs {self.cores_per_job * 4}, for example."
            )
        if self.cores_per_job > 1 and (self.resolved_engine != "fused" or self.env not in catalog.BUILT_IN):
            raise UsageError(
                "--cores-per-job needs the fused engine and one of the compiled tasks "
                f"({', '.join(catalog.BUILT_IN)}): envs written in Python step one at a time."
            )

    def _check_command(self) -> None:
        for name in _NOT_WITH_COMMAND:
            if getattr(self, name) != getattr(DEFAULTS, name):
                raise UsageError(f"{flag_of(name)} does nothing with --command. Pass it to your script instead.")
        for name in PLACEHOLDER.findall(" ".join(self.command_words)):
            if name not in PLACEHOLDERS:
                raise unknown_name("placeholder in --command", name, PLACEHOLDERS)

    @property
    def command_words(self) -> list[str]:
        try:
            return shlex.split(self.command or "")
        except ValueError as error:
            raise UsageError(f"--command cannot be split into words: {error}.") from None

    @cached_property
    def hyper(self) -> Hyperparameters:
        """The PPO settings in force, after `n_envs` and `scale_lr` have had their say."""
        hyper = Hyperparameters(**{"n_steps": max(1, DEFAULT_ROLLOUT // self.n_envs), **self.ppo})
        if not self.scale_lr:
            return hyper
        growth = hyper.n_steps * self.n_envs / DEFAULT_ROLLOUT
        return replace(hyper, learning_rate=hyper.learning_rate * math.sqrt(growth))

    @property
    def resolved_engine(self) -> str:
        if self.command is not None:
            return "command"
        if self.engine == "auto":
            return "sb3" if self.hyper.beyond_fused else "fused"
        return self.engine

    @property
    def rollout(self) -> int:
        return self.hyper.n_steps * self.n_envs

    @property
    def script_sets_steps(self) -> bool:
        return self.command is not None and "{steps}" not in self.command

    def rounded(self, steps: int) -> int:
        """Up to whole rollouts, as SB3 trains. Steps that a script is not told must not change its run's id."""
        if self.script_sets_steps:
            return DEFAULTS.steps
        return steps if self.command else -(-steps // self.rollout) * self.rollout

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """The `settings` field of a record: what decides the result, apart from robot, seed and versions."""
        if self.command is not None:
            return {"command": self.command, "steps": None if self.script_sets_steps else self.steps}
        return {
            "env": self.env,
            "env_kwargs": dict(self.env_kwargs),
            "steps": self.steps,
            "engine": self.resolved_engine,
            "normalize": self.normalize,
            "n_envs": self.n_envs,
            "ppo": to_strict_json("ppo", asdict(self.hyper)),
            "init_from": self.init_from,
        }

    def overridden(self, overrides: Mapping[str, Any]) -> "Settings":
        return replace(self, **merge_keywords(asdict(self), check_names(overrides, SETTING_NAMES)))


@dataclass(frozen=True)
class Options:
    """What holds for a whole sweep. None of it changes a run's result."""

    out: str = "runs"
    jobs: int | None = None
    cpus: tuple[int, ...] | None = None
    lease: bool = True
    cluster: Any = None  # a Dask scheduler's address, or a Client
    shard: tuple[int, int] | None = None
    halving: int | None = None
    min_steps: int | None = None
    rank_by: str = "eprewmean"

    def __post_init__(self) -> None:
        _read(self, "out", _text)
        _read(self, "jobs", parse_count, optional=True)
        _read(self, "cpus", lambda _, value: parse_cpu_list(value), optional=True)
        _read(self, "lease", parse_flag)
        _read(self, "shard", _shard, optional=True)
        _read(self, "halving", parse_count, optional=True, minimum=2)
        _read(self, "min_steps", parse_count, optional=True)
        _read(self, "rank_by", _choice, choices=RANK_FIELDS)
        if self.min_steps and not self.halving:
            raise UsageError("--min-steps does nothing without --halving. Add --halving 3, or drop it.")
        if self.halving and self.shard:
            raise UsageError("--halving compares all robots, but a --shard sees only its own. Drop one.")
        if self.cluster is not None and self.cpus:
            raise UsageError("--cpus chooses among this machine's CPUs, so it cannot go with --cluster.")


def _shard(name: str, value: Any) -> tuple[int, int]:
    text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"{name} must be I/N with I from 0 to N-1, such as 0/4, not {value!r}.")
    return int(match[1]), int(match[2])


SETTING_NAMES = tuple(entry.name for entry in fields(Settings))
OPTION_NAMES = tuple(entry.name for entry in fields(Options))
DEFAULTS = Settings()


def check_names(keywords: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    """The keywords under their own names. A flag's spelling (`no-lease`, `env_kwarg`) is taken too."""
    checked = {}
    for given, value in keywords.items():
        name = str(given).replace("-", "_")
        if name in ("no_lease", "no_normalize"):
            name, value = name[3:], not parse_flag(name, value)
        name = "env_kwargs" if name == "env_kwarg" else name
        if name in OPTION_NAMES and name not in known:
            raise UsageError(f"{name} holds for a whole sweep, so it cannot be set for one robot.")
        if name not in known and name in Hyperparameters.__dataclass_fields__:
            raise UsageError(f"{name} is a PPO setting. Give it as ppo={{{name!r}: ...}}, or ppo.{name} in a job file.")
        if name not in known:
            raise unknown_name("setting", name, known)
        checked[name] = value
    return checked


def merge_keywords(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`ppo` and `env_kwargs` merge key by key, but one env's kwargs are not handed on to another env."""
    merged = {**base, **overrides}
    same_env = "env" not in base or merged["env"] == base["env"]
    for name in ("ppo", "env_kwargs"):
        inherited = _table(name, base.get(name)) if same_env or name == "ppo" else {}
        if name in merged:
            merged[name] = {**inherited, **_table(name, overrides.get(name))}
    return merged


def split_keywords(keywords: Mapping[str, Any]) -> tuple[Settings, Options]:
    checked = check_names(keywords, SETTING_NAMES + OPTION_NAMES)
    options = {name: checked.pop(name) for name in OPTION_NAMES if name in checked}
    return Settings(**checked), Options(**options)
