"""policy.onnx: from a batch of raw observations to their actions. Its metadata has the keys that mjlab's has."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
import onnx.parser

from sweeprun.export.interface import Interface
from sweeprun.version import __version__

# From the tensor {x} to {y}. Opset 13 and its file format open in runtimes from 2020 on.
_ACTIVATIONS = {
    "tanh": "{y} = Tanh({x})",
    "relu": "{y} = Relu({x})",
    "elu": "{y} = Elu({x})",
    "silu": "{y}a = Sigmoid({x}) {y} = Mul({x}, {y}a)",
    "gelu": "{y}a = Div({x}, root_2) {y}b = Erf({y}a) {y}c = Mul({x}, {y}b) {y}d = Add({x}, {y}c) {y} = Div({y}d, two)",
}


def _row(values: Iterable[Any]) -> str:
    csv.writer(text := io.StringIO()).writerow(f"{each:z.9g}" if isinstance(each, float) else each for each in values)
    return text.getvalue().rstrip()


def onnx_of(net: dict[str, Any], interface: Interface) -> bytes:
    """`net` is as in policy.npz. Columns that the policy does not read are dropped first, so they may hold anything."""
    size, controls = net["weight0"].shape[1], interface.controls
    read = [column for each in interface.observation if each.is_read for column in each.columns]
    arrays: dict[str, Any] = {name: np.broadcast_to(net[name], size)[read] for name in ("obs_mean", "obs_std")}
    arrays |= {name: value for name, value in net.items() if name.startswith(("weight", "bias", "action_"))}
    arrays |= {"weight0": net["weight0"][:, read], "least": -net["obs_clip"], "most": net["obs_clip"]}
    arrays |= {"root_2": np.sqrt(2), "two": 2.0} if net["activation"] == "gelu" else {}
    steps = ["seen = Gather<axis = 1>(obs, read) centred = Sub(seen, obs_mean) scaled = Div(centred, obs_std)"]
    steps.append("in0 = Clip(scaled, least, most)")
    for n in range(net["layers"]):
        steps += [_ACTIVATIONS[net["activation"]].format(x=f"out{n - 1}", y=f"in{n}")] * (n > 0)
        steps.append(f"out{n} = Gemm<transB = 1>(in{n}, weight{n}, bias{n})")
    steps.append(f"raised = Max(out{net['layers'] - 1}, action_low) actions = Min(raised, action_high)")
    signature = f"policy (float[batch, {size}] obs) => (float[batch, {len(controls)}] actions)"
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : 13]> {signature} {{ {" ".join(steps)} }}')
    tensors = {"read": np.array(read), **{name: np.asarray(value, np.float32) for name, value in arrays.items()}}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in tensors.items())
    model.producer_name, model.producer_version = "sweeprun", __version__
    fields = {"joint_names": "name", "joint_stiffness": "kp", "joint_damping": "kd", "action_types": "sets"}
    fields |= {"action_offset": "centre", "action_scale": "above", "action_scale_negative": "below"}
    fields |= {"action_scale_growth_when_down": "further"}
    rows = {key: [getattr(each, field) for each in controls] for key, field in fields.items()}
    rows["default_joint_pos"] = [interface.stance.get(each.name, each.centre) for each in controls]
    rows["observation_names"] = [each.name for each in interface.observation]
    rows["observation_sizes"] = [len(each.columns) for each in interface.observation]
    rows |= {"control_dt": [interface.control_dt], "action_smoothing": [interface.smoothing]}
    onnx.helper.set_model_props(model, {key: _row(values) for key, values in rows.items()})
    return bytes(model.SerializeToString())
