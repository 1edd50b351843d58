"""The PPO settings that `--ppo` takes, under Stable-Baselines3's names and with its defaults."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.settings.readers import Count, CountOrZero, Flag, read_field
from sweeprun.values import is_number, parse_choice, parse_count, to_strict_json, unquoted

# Our name for each activation, and its class in torch.nn.
ACTIVATIONS = {"tanh": "Tanh", "relu": "ReLU", "elu": "ELU", "gelu": "GELU", "silu": "SiLU"}
FUSED_ACTIVATIONS = ("tanh", "relu")


def _real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not is_number(value) or not math.isfinite(value) or not low <= value <= high:
        bounds = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}" * (low == 0)
        raise UsageError(f"{name} must be a number{bounds}, not {value!r}.")
    return float(value)


def _positive(name: str, value: Any) -> float:
    if _real(name, value) <= 0:
        raise UsageError(f"{name} must be above zero, not {value!r}.")
    return float(value)


def _widths(name: str, value: Any) -> tuple[int, ...]:
    return tuple(parse_count(name, width) for width in (value if isinstance(value, list | tuple) else [value]))


def _net_arch(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        return _widths(name, value)
    if set(value) != {"pi", "vf"}:
        raise UsageError(f'{name} must be widths such as 64,64, or {{"pi": [64], "vf": [64, 64]}}.')
    actor, critic = _widths(name, value["pi"]), _widths(name, value["vf"])
    return actor if actor == critic else {"pi": actor, "vf": critic}


_NotNegative = Annotated[float, partial(_real, low=0)]
_Share = Annotated[float, partial(_real, low=0, high=1)]


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: _NotNegative = 3e-4
    lr_schedule: Annotated[str, partial(parse_choice, choices=("constant", "linear"))] = "constant"
    n_steps: Count = 2048
    batch_size: Count = 64
    n_epochs: Count = 10
    gamma: _Share = 0.99
    gae_lambda: _Share = 0.95
    clip_range: Annotated[float, _positive] = 0.2
    clip_range_vf: Annotated[float | None, _positive] = None
    normalize_advantage: Flag = True
    ent_coef: _NotNegative = 0.0
    vf_coef: _NotNegative = 0.5
    max_grad_norm: Annotated[float, _positive] = 0.5
    target_kl: Annotated[float | None, _positive] = None
    stats_window_size: Annotated[int, partial(parse_count, minimum=10)] = 100  # recent_return needs the last ten
    use_sde: Flag = False
    sde_sample_freq: Annotated[int, partial(parse_count, minimum=-1)] = -1
    net_arch: Annotated[Any, _net_arch] = (64, 64)  # layer widths, or {"pi": widths, "vf": widths}
    activation: Annotated[str, partial(parse_choice, choices=tuple(ACTIVATIONS))] = "tanh"
    log_std_init: Annotated[float, _real] = 0.0
    ortho_init: Flag = True
    # sweeprun's own, which are all off at these values. docs/launching.md explains them.
    cooling: CountOrZero = 0
    ending: _Share = 0.0
    final_noise: Annotated[float | None, _positive] = None
    termination_cost: _NotNegative = 0.0
    saturation_cost: _NotNegative = 0.0
    starts: Count = 1
    trial_share: _Share = 0.04
    noise_step: _NotNegative = 0.7
    try_all_starts: Flag = True
    patience: CountOrZero = 0
    quiet_servos: Flag = False
    horizon_stretch: Annotated[float, partial(_real, low=1, high=100)] = 1.0
    balancing_entropy: _NotNegative = 1.0
    balancing_cost: _NotNegative = 1.0
    mirror: Flag = False
    draft: Flag = False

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
        factors = self.horizon_stretch, self.balancing_entropy, self.balancing_cost
        return self.starts > 1 or self.patience > 0 or any(factor != 1 for factor in factors)

    @property
    def beyond_fused(self) -> str | None:
        """What the fused engine lacks for these settings."""
        if self.use_sde:
            return "use_sde"
        return None if self.activation in FUSED_ACTIVATIONS else f"activation={self.activation}"


_FIELDS = Hyperparameters.__dataclass_fields__
PPO_NAMES = tuple(_FIELDS)
_WORDS = ("lr_schedule", "activation")
_ALSO_KNOWN_AS = {"lr": "learning_rate", "lam": "gae_lambda", "lambda": "gae_lambda"}


def read_hyperparameters(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given values, checked and in their canonical form."""
    for name in given:
        if name in _ALSO_KNOWN_AS:
            raise UsageError(f"unknown PPO setting {name!r}. Did you mean {_ALSO_KNOWN_AS[name]!r}?")
        if name not in _FIELDS:
            raise unknown_name("PPO setting", str(name), PPO_NAMES)
    return {name: read_field(_FIELDS[name], v if name in _WORDS else unquoted(v)) for name, v in given.items()}
