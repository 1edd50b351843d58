"""Writes policy.npz and play.py, which is player.py with the source of the task's parts. For child processes only."""

import ast
import copy
import inspect
import io
import json
import re
import sys
import textwrap
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from sweeprun.design.urdf.writing import urdf_of
from sweeprun.errors import SweeprunError
from sweeprun.export import player
from sweeprun.export.dossier import Dossier
from sweeprun.export.folder import POLICY, ROBOT
from sweeprun.export.interface import Interface, interface_of
from sweeprun.export.readme import readme_of
from sweeprun.settings import Settings
from sweeprun.settings.keywords import trained_in
from sweeprun.settings.ppo_trainer import parent_files
from sweeprun.store.atomic import write_files
from sweeprun.store.layout import RunFolder
from sweeprun.task.envs.state import clocks
from sweeprun.task.evaluation.playing import EVALUATION_SEED, MAX_EPISODE_STEPS
from sweeprun.task.kernels.c_functions import C_FUNCTIONS
from sweeprun.task.kernels.primitives import places
from sweeprun.task.kernels.rules import HOOKS, Rules, is_on, slots_of
from sweeprun.task.make import make_env, prepare_process, runtime_of
from sweeprun.task.runtime import Portable
from sweeprun.train.fused.actor import normalization_of, read_layers

_AFTER_A_RESET = HOOKS[HOOKS.index("act") :]  # play.py starts from a saved state
_START = ("qpos", "qvel", "act", "ctrl", "history", "mocap_pos", "mocap_quat")
_SCENE = "scene.xml"


def _played(rules: Rules) -> dict[int, Any]:
    return {nth: each for nth, each in enumerate(rules.parts) if each.declared.exported and is_on(each)}


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(value, "_fields"):
        yield name, value
    for field in getattr(value, "_fields", ()):
        yield from _flattened(f"{name}.{field}", getattr(value, field))


def numbers_of(portable: Portable, data: mujoco.MjData, observations: int) -> dict[str, Any]:
    """As play.py finds them in `task`. `data` is just after a reset."""
    rules, played = portable.rules, _played(portable.rules)
    arrays = {name: value for name in dir(data) if isinstance(value := getattr(data, name), np.ndarray) and value.size}
    starts = sorted((places(data, name).flat[0], name) for name, value in arrays.items() if value.dtype == float)
    starts = [(place, name) for place, name in starts if 0 <= 8 * place < data.nbuffer]  # the rest lie anywhere
    return {
        "frame_skip": rules.frame_skip,
        "dt": rules.dt,
        "trunk": portable.trunk,
        "observations": observations,
        "first_columns": [rules.first_columns[nth] for nth in played],
        "state": portable.state,
        "names": [*slots_of(map(type, rules.parts))],
        **dict(zip(("field_starts", "fields"), zip(*starts, strict=True), strict=True)),
        "start_fields": (kept := [name for name in _START if name in arrays]),
        **{f"start.{name}": arrays[name] for name in kept},
        **{name: value for each in played.values() for name, value in _flattened(type(each).__name__, each)},
    }


class _Source:
    """Gathers functions, with all that they use from their modules."""

    def __init__(self) -> None:
        self.imports, self.constants, self.functions = {"from math import inf, nan"}, list[str](), list[str]()
        self._values: dict[str, Any] = {}

    def of(self, function: Any) -> str:
        text = textwrap.dedent(inspect.getsource(function))
        body = [node for line in ast.parse(text).body[0].body for node in ast.walk(line)]  # type: ignore[attr-defined]
        for name in dict.fromkeys(node.id for node in body if isinstance(node, ast.Name)):
            if name in function.__globals__ and name not in function.__code__.co_varnames:
                self._add(name, function.__globals__[name])
        return re.sub(r"^@.*\n|  # type: ignore.*", "", text, flags=re.MULTILINE).rstrip()

    def _add(self, name: str, value: Any) -> None:
        if name in self._values:
            if not np.array_equal(self._values[name], value):
                raise SweeprunError(f"two parts of its task each have their own {name}. Rename one of them")
            return
        self._values[name] = value
        home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "numpy")
        is_at_hand = home.partition(".")[0] in (*sys.stdlib_module_names, "numpy")
        if vars(player).get(name, value) is not value:
            if not home.startswith("sweeprun."):  # else the player has its own form of that kernel
                raise SweeprunError(f"its task has its own {name}, and so has play.py. Rename it")
        elif callable(value) and is_at_hand:
            self.imports.add(f"from {home} import {value.__name__} as {name}")
        elif inspect.ismodule(value):
            if not is_at_hand:
                raise SweeprunError(f"a part of its task uses the module {name}. Import names from it instead")
            self.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif not inspect.isfunction(value):
            is_numpy = isinstance(value, np.ndarray | np.generic)
            self.constants.append(f"{name} = " + (f"np.array({value.tolist()})" if is_numpy else repr(value)))
        elif value in C_FUNCTIONS:
            self.constants.append(f"{name} = mujoco.{value.__name__}")
        else:
            self.functions.append(self.of(value) + f"\n\n\n{name} = {value.__name__}" * (name != value.__name__))


def script_for(rules: Rules) -> str:
    source, classes = _Source(), []
    kinds: list[Any] = [type(each) for each in _played(rules).values()]
    for kind in kinds:
        if kind.__name__ in vars(player):
            raise SweeprunError(f"its task has its own {kind.__name__}, and so has play.py. Rename it")
        about = [] if kind.__doc__.startswith(f"{kind.__name__}(") else [f'"""{kind.__doc__}"""']
        members = [*about, *(source.of(getattr(kind, hook)) for hook in _AFTER_A_RESET if hook in vars(kind))]
        classes.append(
            f"class {kind.__name__}(Numbers):\n" + textwrap.indent("\n\n".join(members or ["pass"]), " " * 4)
        )
    sections = [
        inspect.getsource(player).rstrip(),
        "\n".join(sorted(source.imports)),
        "\n".join(source.constants),
        *source.functions,
        *classes,
        f"PARTS = [{', '.join(kind.__name__ for kind in kinds)}]",
        'if __name__ == "__main__":\n    play(Episode(load_model()))\n',
    ]
    return "\n\n\n".join(sections)


def _network(folder: RunFolder, settings: Settings, space: Any) -> dict[str, Any]:
    files, activation = parent_files(str(folder.path)), settings.hyper.activation
    layers = read_layers(io.BytesIO(files[folder.PARENT_POLICY]))
    saved = {"layers": len(layers), "activation": activation, "action_low": space.low, "action_high": space.high}
    for index, (weights, biases) in enumerate(layers):
        saved |= {f"weight{index}": weights, f"bias{index}": biases}
    statistics = json.loads(folder.normalization.read_bytes())["obs"] if settings.normalize else None
    return saved | dict(zip(("obs_mean", "obs_std", "obs_clip"), normalization_of(statistics), strict=True))


def _changes(plain: mujoco.MjModel, used: mujoco.MjModel) -> dict[str, Any]:
    """The arrays in which the task's model differs from the file's. Addresses follow from the file."""
    arrays = {name: value for name in dir(used) if isinstance(value := getattr(used, name), np.ndarray)}
    return {
        f"model.{name}": value
        for name, value in arrays.items()
        if not name.startswith(("_", "name")) and "path" not in name
        if value.shape == getattr(plain, name).shape and not np.array_equal(value, getattr(plain, name), equal_nan=True)
    }


def write(run: str, target: Path, dossier: Dossier) -> list[str]:
    """Beside the robot's files. Returns notices."""
    settings = trained_in(folder := RunFolder(Path(run)))
    prepare_process()
    env = make_env(settings.env, target / ROBOT, settings.env_kwargs)
    raw: Any = env.unwrapped
    nominal, network = copy.copy(raw.model), _network(folder, settings, env.action_space)
    observation, _ = env.reset(seed=EVALUATION_SEED)
    portable = runtime_of(settings.env).portable(raw)
    if portable.scene:
        (target / _SCENE).write_text(portable.scene)
    scene = _SCENE if portable.scene else ROBOT
    steps = min((limit for _, _, limit in clocks(env)), default=MAX_EPISODE_STEPS)
    facts = {**numbers_of(portable, raw.data, observation.size), "episode_steps": steps}
    facts["metrics"] = [name for name in settings.task.own_metrics if name in facts["names"]]
    np.savez_compressed(
        target / POLICY,
        scene=scene,
        **network,
        **_changes(mujoco.MjModel.from_xml_path(str(target / scene)), raw.model),
        **{f"task.{name}": value for name, value in facts.items()},
    )
    (target / "play.py").write_text(script_for(portable.rules))
    columns = runtime_of(settings.env).columns(raw)
    assert columns is not None  # only the user's own env lacks them
    interface = interface_of(nominal, portable, columns, raw.action_space.high)
    return _write_for_a_builder(target, dossier, interface, network)


def _write_for_a_builder(target: Path, dossier: Dossier, interface: Interface, network: dict[str, Any]) -> list[str]:
    files, lost = urdf_of(target / ROBOT, "robot.urdf")
    if has_onnx := bool(find_spec("onnx")):
        from sweeprun.export.onnx_file import onnx_of

        files["policy.onnx"] = onnx_of(network, interface)
    files["README.md"] = readme_of(dossier, interface, target / ROBOT, lost, has_onnx=has_onnx).encode()
    write_files(target, files)
    return [] if has_onnx else ["There is no policy.onnx, as it needs sweeprun's onnx extra: pip install onnx"]
