"""What policy.npz holds: the network, the model and the task's numbers."""

import math
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

Array = Any
HERE = Path(__file__).parent


@cache
def saved() -> dict[str, Array]:
    return dict(np.load(HERE / "policy.npz"))


class Numbers:
    """Those whose names begin with `prefix`, as attributes."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Any:
        key = f"{self._prefix}.{name}"
        if not any(f"{other}.".startswith(f"{key}.") for other in saved()):
            raise AttributeError(name)
        return vars(self).setdefault(name, saved()[key][()] if key in saved() else Numbers(key))


task = Numbers("task")
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}


def policy(observation: Array) -> Array:
    """From a raw observation to the action, without the noise of training."""
    net = saved()
    x = np.clip((observation - net["obs_mean"]) / net["obs_std"], -net["obs_clip"], net["obs_clip"])
    for layer in range(net["layers"]):
        x = ACTIVATIONS[str(net["activation"])](x) if layer else x
        x = x @ net[f"weight{layer}"].T + net[f"bias{layer}"]
    return np.clip(x, net["action_low"], net["action_high"]).astype(np.float32)


def load_model() -> mujoco.MjModel:
    if not mujoco.get_mju_user_warning():  # or MuJoCo would write MUJOCO_LOG.TXT
        mujoco.set_mju_user_warning(lambda text: print(text, file=sys.stderr))
    model = mujoco.MjModel.from_xml_path(str(HERE / str(saved()["scene"])))
    for name, value in saved().items():  # what the task changed in it, such as the gains of its servos
        if name.startswith("model."):
            getattr(model, name[6:])[:] = value
    return model
