"""An export's README.md, from template.md. For child processes only."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from sweeprun.design.inertia import matrix_of
from sweeprun.design.mounting import Mount, mounts_of
from sweeprun.design.mutation.ledger import has_a_guessed_mass
from sweeprun.design.shapes import CAPSULE, CYLINDER
from sweeprun.export.dossier import Dossier
from sweeprun.export.interface import Interface
from sweeprun.results.loads import conclusions
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import HINGE, SLIDE, Body
from sweeprun.task.model.drives import Rating, ratings_of
from sweeprun.task.model.names import Names
from sweeprun.values import printable
from sweeprun.version import __version__

_CURVE = (
    "The column `motor` is before the gear, and the others after it. A motor gives its peak torque up to the corner "
    "speed. From there that falls in a straight line, to none at the top speed. It can always brake with its peak."
)
_GUESSED = (
    " Motors of unknown mass were taken to be a quarter of the first body's, shared by their torque. The links' masses "
    "follow that guess wherever a motor was weakened, strengthened or copied, so check them against those that you buy."
)
_WIDENING = "\n   `scale` grows as it tips over: first multiply it by `1 + more * clip(2 * (1 - up[2]), 0, 1)`."
_MOTOR_COLUMNS = ("motor", "ratio", "peak N m", "continuous N m", "corner rad/s", "top rad/s")
_LOADS = {"peak_torque": "peak N m", "rms_torque": "RMS N m", "peak_speed": "peak rad/s", "peak_power": "peak W"}
_LOADS |= {"mean_power": "mean W", "saturation": "share of time at its limit", "range_used": "rad used"}


def _plain(text: str) -> str:
    """A user's words, which Markdown must not take for its own."""
    return re.sub(r"([\\`*\[\]<|&~$]|\b_|_\b)", r"\\\1", printable(text))


def _number(value: float | None, digits: int = 6) -> str:
    return "" if value is None or math.isinf(value) else f"{round(value, 9):z.{digits}g}"


def _kilograms(mass: float) -> str:
    return f"{mass:.3f}" if mass >= 0.1 else f"{mass:.3g}"


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Without the columns that are empty."""
    cells = ([_number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in rows)
    columns = [(name, "---", *own) for name, *own in zip(header, *cells, strict=True) if any(own)]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _ends(model: mujoco.MjModel, data: mujoco.MjData, geom: int, axes: Any) -> Any:
    """Where it begins and ends along each of the axes."""
    kind, size, kinds = model.geom_type[geom], model.geom_size[geom], mujoco.mjtGeom
    ways, middle = axes @ data.geom_xmat[geom].reshape(3, 3), axes @ data.geom_xpos[geom]
    if kind == kinds.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        return middle + model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]] @ ways.T
    reach = {
        kinds.mjGEOM_SPHERE: size[0],
        kinds.mjGEOM_CAPSULE: size[0] + size[1] * np.abs(ways[:, 2]),
        kinds.mjGEOM_CYLINDER: size[0] * np.hypot(*ways.T[:2]) + size[1] * np.abs(ways[:, 2]),
        kinds.mjGEOM_ELLIPSOID: np.linalg.norm(ways * size, axis=1),
    }.get(kinds(kind), np.abs(ways) @ size)
    return np.array([middle - reach, middle + reach])


def _measures(model: mujoco.MjModel) -> Iterator[tuple[tuple[str, str], str]]:
    """Each part's, in words that change only if it does."""
    body, names = Body(model, trees=[0]), Names(model)
    links = [name.removesuffix(".body") for name in names.bodies]  # as evolve names those that have no name
    yield ("the whole robot", "mass, kg"), _kilograms(body.mass)
    for link in np.flatnonzero(body.has_body).tolist():
        name, geoms = links[link], np.flatnonzero(model.geom_bodyid == link).tolist()
        yield (name, "mass, kg"), _kilograms(model.body_mass[link])
        if geoms:
            points = np.vstack([_ends(model, body.rest, each, body.rest.xmat[link].reshape(3, 3).T) for each in geoms])
            yield (name, "size, mm"), " by ".join(f"{1000 * side:.1f}" for side in np.ptp(points, axis=0))
        rods = [geom for geom in geoms if model.geom_type[geom] in (CAPSULE, CYLINDER)]
        if slanted := [geom for geom in rods if np.abs(matrix_of(model.geom_quat[geom])[:, 2]).max() < 0.999]:
            lengths = (f"{2000 * model.geom_size[geom, 1]:.1f}" for geom in slanted)
            yield (name, "slanted rods without their caps, mm"), ", ".join(lengths)
        if link not in body.trunks:
            place = " ".join(f"{1000 * each:z.1f}" for each in model.body_pos[link])
            yield (name, "origin on its parent, mm"), f"{place} on {links[model.body_parentid[link]]}"
            mujoco.mju_quat2Vel(turn := np.zeros(3), model.body_quat[link], math.radians(1))
            yield (name, "turn on its parent, degrees about x, y and z"), " ".join(f"{each:z.1f}" for each in turn)
    for joint in body.limb_joints:
        name, scale = names.joints[joint], 1000 if model.jnt_type[joint] == SLIDE else math.degrees(1)
        ends = " to ".join(f"{scale * end:z.1f}" for end in model.jnt_range[joint])
        yield (name, "range, mm" if scale == 1000 else "range, degrees"), ends if model.jnt_limited[joint] else "any"
        yield (name, "axis"), " ".join(f"{each:z.3f}" for each in model.jnt_axis[joint])
        yield (name, "spring, N m/rad"), _number(model.jnt_stiffness[joint], 4)
        yield (name, "damping, N m s/rad"), _number(model.dof_damping[model.jnt_dofadr[joint]], 4)
    for each in actuators_of(model):
        told = each.gain * model.actuator_ctrlrange[each.controls[0]] if each.kind == "motor" else [math.inf]
        most = min(max(map(abs, ends)) or math.inf for ends in (told, each.force_range() or told))
        yield (names.actuators[each.index], "peak torque, N m"), _number(abs(each.gear) * most, 4) or "any"
        if each.kind == "servo":
            yield (names.actuators[each.index], "servo's kp, N m/rad"), _number(each.stiffness * each.gear**2, 4)


def _differences(dossier: Dossier, model: mujoco.MjModel) -> str:
    made = "".join(f"{_plain(line)}\n\n" for line in dossier.changes)
    if not dossier.start:
        return f"{made}Its starting file was not found. Name it with `sweeprun export --against FILE`."
    label, files = dossier.start
    before = dict(_measures(mujoco.MjModel.from_xml_string(next(iter(files.values())).decode(), files)))
    after = dict(_measures(model))
    changed = [key for key in after | before if before.get(key) != after.get(key)]
    rows = [[_plain(key[0]), key[1], *(_plain(each.get(key, "none")) for each in (before, after))] for key in changed]
    if not rows:
        mass = next(iter(after.values()))
        return f"{made}It has the masses, sizes, joints and motors of {_plain(label)}. It weighs {mass} kg."
    table = _table(["part", "what", "was", "is"], rows)
    return f"{made}Against {_plain(label)}, with each link's own axes:\n\n{table}"


def _motor(dossier: Dossier, rating: Rating, mount: Mount) -> list[Any]:
    peak, speed = rating.peak / mount.ratio, rating.top_speed * mount.ratio
    named = [name for name, figures in dossier.motors.items() if np.allclose(figures, (peak, speed), 1e-4)]
    sheet = f"{peak:.4g} N m, {speed * 30 / math.pi:.0f} rpm" + f", {mount.mass:.4g} kg" * bool(mount.mass)
    motor = f"{_plain(' or '.join(named))}: {sheet}" if named else sheet
    return [motor, mount.ratio, rating.peak, rating.continuous or "", rating.corner_speed, rating.top_speed]


def _motors(dossier: Dossier, interface: Interface, model: mujoco.MjModel) -> str:
    names, ratings, mounts, rows = Names(model).joints, ratings_of(model), mounts_of(model), []
    guessed = [name for name in names if has_a_guessed_mass(model, name)]
    for name, angle in interface.stance.items():
        joint = names.index(name)
        ends = " to ".join(map(_number, model.jnt_range[joint])) if model.jnt_limited[joint] else "any"
        rotor = model.dof_armature[model.jnt_dofadr[joint]] or ""
        mount = mounts.get(joint, Mount())._replace(**{"mass": 0.0} if name in guessed else {})
        motor = _motor(dossier, ratings[name], mount) if name in ratings else [""] * 6
        rows.append([_plain(name), "hinge" if model.jnt_type[joint] == HINGE else "slide", angle, rotor, ends, *motor])
    table = _table(["joint", "kind", "stance", "rotor kg m²", "range", *_MOTOR_COLUMNS], rows)
    return table + "\n\n" + (_CURVE if ratings else "Its file names no real motors.") + _GUESSED * bool(guessed)


def _loads(loads: dict[str, Any] | None) -> str:
    if not (loads and loads["joints"]):
        return "Its loads could not be measured. `sweeprun eval --loads` says why."
    rows = [[_plain(each["name"]), *(_number(each[key], 3) for key in _LOADS)] for each in loads["joints"]]
    feet = ", ".join(f"{_plain(foot['name'])} {foot['peak_force']:.0f} N" for foot in loads["feet"])
    said = [*map(_plain, conclusions(loads)), *[f"The peak forces on its feet: {feet}."] * bool(feet)]
    table = _table(["joint", *_LOADS.values()], rows)
    return f"What each joint bore, at worst over {loads['episodes']} episodes:\n\n{table}\n\n{' '.join(said)}"


def _controls(interface: Interface) -> str:
    rows = []
    for nth, each in enumerate(interface.controls):
        scale = ", ".join(dict.fromkeys(map(_number, (each.above, each.below))))
        drive = each.low, each.high, each.kp, each.kd, each.most
        rows.append([nth, _plain(each.name), each.sets, each.limit, each.centre, scale, *drive, each.further or ""])
    header = ["action", "drives", "sets", "largest a", "offset", "scale", "low", "high", "kp", "kd", "torque limit"]
    return _table([*header, "more"], rows)


def _observation(interface: Interface) -> str:
    rows, driven = [], [each.name for each in interface.controls]
    for each in interface.observation:
        where = f"{each.columns[0]}" + f" to {each.columns[-1]}" * (len(each.columns) > 1)
        of = "as the actions" if each.of == driven else _plain(", ".join(each.of))
        rows.append([where, _plain(each.name), *((each.meaning, of) if each.is_read else ("Not read: pass 0", ""))])
    return _table(["columns", "name", "meaning", "in the order"], rows)


def _frame(interface: Interface) -> str:
    if interface.axes is None:
        return "Vectors are in MuJoCo's own frames. The root's joints are those of `robot.xml`."
    forward, left, up = (f"({', '.join(map(_number, axis))})" for axis in interface.axes)
    return (
        f"The trunk is the link {_plain(interface.trunk)}. A vector in the *body's frame* is its components along "
        f"these axes of that link: forward {forward}, left {left} and up {up}."
    )


def readme_of(dossier: Dossier, interface: Interface, robot: Path, lost: Sequence[str], *, has_onnx: bool) -> str:
    record, model = dossier.record, mujoco.MjModel.from_xml_path(str(robot))
    size = sum(len(each.columns) for each in interface.observation)
    network = f"The policy, from `obs` (float32, batch by {size}) to `actions` (batch by {len(interface.controls)})"
    template = Path(__file__).with_name("template.md").read_text()
    return template.format(
        **vars(record) | interface._asdict() | {"name": _plain(record.name), "version": __version__},
        onnx=network if has_onnx else "Missing. Run `pip install onnx`, and export again",
        score="\n\n".join(map(_plain, dossier.score)),
        differences=_differences(dossier, model),
        motors=_motors(dossier, interface, model),
        loads_=_loads(dossier.loads),
        widening=_WIDENING * any(each.further for each in interface.controls),
        hertz=1 / interface.control_dt,
        actions=_controls(interface),
        frame=_frame(interface),
        columns=_observation(interface),
        lost="\n".join(f"- {_plain(notice)}" for notice in lost),
    )
