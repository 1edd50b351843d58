"""The PPO settings that `--ppo` takes, under Stable-Baselines3's names and with its defaults."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.values import is_number, parse_choice, parse_count, parse_flag, to_strict_json, unquoted

# Our name for each activation, and its class in torch.nn.
ACTIVATIONS = {"tanh": "Tanh", "relu": "ReLU", "elu": "ELU", "gelu": "GELU", "silu": "SiLU"}
FUSED_ACTIVATIONS = ("tanh", "relu")


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float = 3e-4
    lr_schedule: str = "constant"
    n_steps: int = 2048
    batch_size: int = 64
    n_epochs: int = 10
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip_range: float = 0.2
    clip_range_vf: float | None = None
    normalize_advantage: bool = True
    ent_coef: float = 0.0
    vf_coef: float = 0.5
    max_grad_norm: float = 0.5
    target_kl: float | None = None
    stats_window_size: int = 100
    use_sde: bool = False
    sde_sample_freq: int = -1
    net_arch: Any = (64, 64)  # layer widths, or {"pi": widths, "vf": widths}
    activation: str = "tanh"
    log_std_init: float = 0.0
    ortho_init: bool = True
    # sweeprun's own, which are all off at these values. docs/launching.md explains them.
    cooling: int = 0
    ending: float = 0.0
    final_noise: float | None = None
    termination_cost: float = 0.0
    saturation_cost: float = 0.0
    starts: int = 1
    trial_share: float = 0.04
    noise_step: float = 0.7
    try_all_starts: bool = True
    patience: int = 0
    quiet_servos: bool = False
    horizon_stretch: float = 1.0
    balancing_entropy: float = 1.0
    balancing_cost: float = 1.0
    mirror: bool = False
    draft: bool = False

    def recorded(self) -> dict[str, Any]:
        """For records and run ids. Given as `ppo`, it makes this value again under any preset."""
        recorded: dict[str, Any] = to_strict_json("ppo", asdict(self))
        return recorded

    @property
    def depends_on_steps(self) -> bool:
        """Whether a longer run differs from the start, and so cannot continue a shorter one."""
        lowers_noise_early = self.final_noise is not None and not self.ending
        return self.lr_schedule != "constant" or lowers_noise_early or (self.starts > 1 and self.trial_share > 0)

    @property
    def looks_at_the_body(self) -> bool:
        """Whether the noise, the horizon or the costs may be fitted to it."""
        return {self.starts, self.horizon_stretch, self.balancing_entropy, self.balancing_cost} != {
            1
        } or self.patience > 0

    @property
    def beyond_fused(self) -> str | None:
        """What the fused engine lacks for these settings."""
        if self.use_sde:
            return "use_sde"
        return None if self.activation in FUSED_ACTIVATIONS else f"activation={self.activation}"


PPO_NAMES = tuple(Hyperparameters.__dataclass_fields__)


def _real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not is_number(value) or not math.isfinite(value) or not low <= value <= high:
        bounds = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}" * (low == 0)
        raise UsageError(f"{name} must be a number{bounds}, not {value!r}.")
    return float(value)


def _positive(name: str, value: Any) -> float:
    if _real(name, value) <= 0:
        raise UsageError(f"{name} must be above zero, not {value!r}.")
    return float(value)


def _positive_or_none(name: str, value: Any) -> float | None:
    return None if value is None else _positive(name, value)


def _widths(name: str, value: Any) -> tuple[int, ...]:
    return tuple(parse_count(name, width) for width in (value if isinstance(value, list | tuple) else [value]))


def _net_arch(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        return _widths(name, value)
    if set(value) != {"pi", "vf"}:
        raise UsageError(f'{name} must be widths such as 64,64, or {{"pi": [64], "vf": [64, 64]}}.')
    actor, critic = _widths(name, value["pi"]), _widths(name, value["vf"])
    return actor if actor == critic else {"pi": actor, "vf": critic}


_READERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("learning_rate", "ent_coef", "vf_coef", "noise_step"), partial(_real, low=0)),
    **dict.fromkeys(
        ("termination_cost", "saturation_cost", "balancing_entropy", "balancing_cost"), partial(_real, low=0)
    ),
    **dict.fromkeys(("n_steps", "batch_size", "n_epochs", "starts"), parse_count),
    **dict.fromkeys(("gamma", "gae_lambda", "trial_share", "ending"), partial(_real, low=0, high=1)),
    **dict.fromkeys(("clip_range", "max_grad_norm"), _positive),
    **dict.fromkeys(("clip_range_vf", "target_kl", "final_noise"), _positive_or_none),
    **dict.fromkeys(("normalize_advantage", "use_sde", "ortho_init", "mirror", "draft"), parse_flag),
    **dict.fromkeys(("try_all_starts", "quiet_servos"), parse_flag),
    "lr_schedule": partial(parse_choice, choices=("constant", "linear")),
    "activation": partial(parse_choice, choices=tuple(ACTIVATIONS)),
    "stats_window_size": partial(parse_count, minimum=10),  # recent_return needs the last ten
    "sde_sample_freq": partial(parse_count, minimum=-1),
    **dict.fromkeys(("cooling", "patience"), partial(parse_count, minimum=0)),
    "net_arch": _net_arch,
    "log_std_init": _real,
    "horizon_stretch": partial(_real, low=1, high=100),
}
_WORDS = ("lr_schedule", "activation")
_ALSO_KNOWN_AS = {"lr": "learning_rate", "lam": "gae_lambda", "lambda": "gae_lambda"}


def read_hyperparameters(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given values, checked and in their canonical form."""
    for name in given:
        if name in _ALSO_KNOWN_AS:
            raise UsageError(f"unknown PPO setting {name!r}. Did you mean {_ALSO_KNOWN_AS[name]!r}?")
        if name not in _READERS:
            raise unknown_name("PPO setting", str(name), PPO_NAMES)
    return {name: _READERS[name](name, value if name in _WORDS else unquoted(value)) for name, value in given.items()}
