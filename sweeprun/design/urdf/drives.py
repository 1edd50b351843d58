"""Which of a URDF's joints get a motor, how strong it is, and which of its numbers cannot be meant."""

import re
from collections.abc import Sequence

import mujoco
import numpy as np

from sweeprun.design.facing import legs_of
from sweeprun.design.fitting import LONGEST_STEP, SPIN_UP_S, add_drive, passive_joints
from sweeprun.design.inertia import matrix_of
from sweeprun.design.mounting import MOUNT, Mount, store_numbers
from sweeprun.design.urdf.elements import child
from sweeprun.design.urdf.links import Links
from sweeprun.design.urdf.loops import Linkage, followers
from sweeprun.design.urdf.shapes import size_of
from sweeprun.design.urdf.tree import Joint
from sweeprun.errors import NoMatch
from sweeprun.robot.markup import Element
from sweeprun.task.model.body import Body, extents, fits, plain_name
from sweeprun.task.model.drives import Rating
from sweeprun.task.model.limbs import span
from sweeprun.values import listed

_USUAL_EFFORT = 0.3  # in units of the robot's weight times its length
_MOST_EFFORT = 5  # of the usual, for a motor that would be unstable. No real robot has so much
_USUAL_RAD_S, _REACHED_RAD_S, _NO_REAL_RAD_S = 20.0, 40.0, 200.0  # no gait gets past the second
_TOO_SLOW = 0.3  # of the rate at which a pendulum of its length swings
_DENSEST, _THINNEST = 8000, 0.5  # kg/m^3 of the box around it: solid steel, and less than air
_LONGEST_M, _HEAVIEST_KG = 3.0, 500.0  # few real robots have more
_FREE_NAME, _MOTOR_NAME = re.compile("passive|free|idler|cast[eo]r", re.I), re.compile("mot|servo|act|drive", re.I)


def _commanded(robot: Element) -> set[str]:
    """The joints that ROS's controllers are given."""
    first = [joint for block in robot.find("transmission") for joint in block.find("joint")]
    second = [joint for block in robot.find("ros2_control") for joint in block.find("joint")]
    return {joint.get("name") for joint in first + [each for each in second if each.find("command_interface")]}


def _wheels_of_legs(links: Links, joints: list[Joint], meant: list[Joint]) -> list[Joint]:
    """If no wheel has a motor, and each ends a leg. A caster ends a free swivel, and a snake's lie along it."""
    wheels = [each for each in joints if not each.range and links.tree.is_a_wheel(each)]
    wheels = [each for each in wheels if each in meant or not _FREE_NAME.search(each.name + each.child)]

    def ends_a_leg(wheel: Joint) -> bool:
        above = [links.joints[body] for body in links.chain_to(wheel.child)[1:]]
        if not {*above} & {*meant} or links.tree.moving_below(above[0].child) != [wheel]:
            return False
        axle = (links.frames[wheel.parent][1] @ wheel.pose)[:3, :3] @ wheel.axis
        return above[0] in meant or abs(axle @ above[0].axis) > 0.9

    return wheels if len(wheels) > 1 and all(wheel not in meant and ends_a_leg(wheel) for wheel in wheels) else []


def _unrated_in_legs(links: Links, body: Body, meant: list[Joint]) -> list[Joint]:
    """Those that state no effort, not even 0. Not those of poles, nor of a suspension above driven wheels."""
    hanging = [leg for leg in legs_of(body) if leg.tip[2] < leg.points[0, 2] + span(body, leg) / 2]
    legs = [[links.joints[name] for name in links.chain_to(body.model.body(leg.end).name)] for leg in hanging]
    is_limp = not any({*leg} & {*meant} for leg in legs)
    joints = [joint for leg in legs if is_limp or not links.tree.is_a_wheel(leg[0]) for joint in leg]
    unrated = [each for each in joints if not ((limit := child(each.element, "limit")) and limit.get("effort"))]
    return [each for each in unrated if not _FREE_NAME.search(each.name + each.child)]


def _driven(
    links: Links, model: mujoco.MjModel, linkage: Linkage, passive: Sequence[str], refitted: Sequence[str]
) -> list[Joint]:
    """In the model's order. A file that gives no joint a motor, as exporters write it, means all to have one."""
    joints = sorted((each for each in links.joints.values() if not each.mimics), key=lambda j: model.joint(j.name).id)
    told = {plain_name(model, "joint", each) for each in passive_joints(model, passive)}
    commanded, moves = _commanded(links.robot), linkage.moves()
    meant = [joint for joint in joints if joint.name in commanded or joint.number("limit", "effort")]
    meant = meant or [joint for joint in joints if not _FREE_NAME.search(joint.name)] or joints
    singled_out = [joint for joint in joints if any(fits(joint.name, each) for each in refitted if each != "*")]
    unnamed = [joint for joint in joints if commanded and joint.name not in commanded]
    loose = [joint for joint in joints if joint not in moves and (joint in unnamed or joint not in meant)]
    linked = {*moves, *linkage.doubt_open_loops(loose)}
    meant += [joint for joint in _unrated_in_legs(links, Body(model, trees=[0]), meant) if joint not in linked]
    meant += _wheels_of_legs(links, joints, meant) + singled_out
    meant = [joint for joint in joints if joint in meant]
    if free := [joint for joint in joints if joint not in meant and joint not in moves and joint.name not in told]:
        text = "No motor is given to what has no effort in its <limit>: {}. To drive one, add that, or use --motors."
        links.notices.add(text, *(each.name for each in free))
    driven = [joint for joint in meant if joint.name not in told]

    def claim_to_a_motor(joint: Joint) -> tuple[float, ...]:
        """Motors sit near the trunk, and of two joints side by side, on the crank."""
        named = bool(_MOTOR_NAME.search(joint.name)) - bool(_FREE_NAME.search(joint.name))
        body, depth = model.body(joint.child), len(links.chain_to(joint.child))
        away = round(float(np.linalg.norm(np.cross(body.pos, matrix_of(body.quat) @ joint.axis))), 3) * (depth > 1)
        return joint in driven, joint.name in commanded, named, -depth, -away, -body.subtreemass[0]

    led = followers(moves, sorted(moves, key=claim_to_a_motor))
    idle = [
        each for each in joints if each in moves and (each in led or each not in driven or _FREE_NAME.search(each.name))
    ]
    if unasked := [joint.name for joint in idle if joint.name not in told]:
        text = "No motor is given to what its loops move: {}. If others are the free ones, name them with --passive."
        links.notices.add(text, *unasked)
    if not (driven := [joint for joint in driven if joint not in idle]):
        raise NoMatch("--passive leaves it no motor. Narrow the pattern." if told else "its loops lock it. Cut one.")
    if extra := [each.name for each in unnamed if each in driven and each.number("limit", "effort")]:
        links.notices.add("Its transmissions leave out {}, but an effort means a motor. --passive frees one.", *extra)
    return driven


def _doubt_speed(links: Links, joint: Joint, rating: Rating, length: float) -> None:
    lever, unit = (length / 4, "m/s") if joint.kind == "prismatic" else (1.0, "rad/s")
    needed, given = lever * np.sqrt(9.81 / length), joint.number("limit", "velocity")
    damping, friction = joint.number("dynamics", "damping"), joint.number("dynamics", "friction")
    reached = max(0, rating.peak - friction) / (damping + rating.slope)
    need = f"Walking needs about {needed:.2g} {unit}"
    if not given and joint.number("limit", "effort"):
        text = f"There is no velocity for {{}}, so {_USUAL_RAD_S:g} {unit} is used. {need}. --motors gives real ones."
    elif rating.top_speed < _TOO_SLOW * needed:
        text = f"The velocity of {{}} is only {given:g} {unit}. {need}: give the motor's own, or use --motors."
    elif reached < _TOO_SLOW * needed:
        cause = f"damping of {damping:g}" if friction < rating.peak / 2 else f"friction of {friction:g}"
        text = f"A {cause} holds {{}} to {reached:.2g} {unit}. {need}: lower it in <dynamics>."
    elif given >= _NO_REAL_RAD_S and not links.tree.is_a_wheel(joint):
        text = f"The velocity of {{}} is {given:g} {unit}, which is a placeholder or in degrees. {need}."
    else:
        return
    links.notices.add(text, joint.name)


def _scattered(links: Links) -> str | None:
    """If the largest shapes of its links, laid end to end, would reach along less than half of most limbs."""
    ends = [name for name in links.joints if not links.tree.moving_below(name)]
    short = []
    for end in ends:
        chain = links.chain_to(end)
        joints = [links.joints[name] for name in chain[:-1]]
        reach = sum(np.linalg.norm((links.frames[each.parent][1] @ each.pose)[:3, 3]) for each in joints)
        sizes = [max((size_of([shape]) for shape in links.shapes[name]), default=np.inf) for name in chain]
        if reach > 2 * sum(sizes):
            short.append(f"the joints down to {end} span {reach:.2g} m, and its parts only {sum(sizes):.2g} m")
    if len(short) < max(2, len(ends) / 2):
        return None
    return (
        f"Its parts do not touch: {short[0]}. Check that each joint's <origin> is measured from its parent link,"
        " not from the assembly, and that its shapes are to the same scale."
    )


def _unhinged(links: Links, data: mujoco.MjData) -> str | None:
    """If most joints are at one point, or some pass further from their links' shapes than the next joint is."""
    joints, far = list(links.joints.values()), []
    for joint in (each for each in joints if links.shapes[each.child] and each.kind != "prismatic"):
        corners = np.cross(np.vstack([shape.corners for shape in links.shapes[joint.child]]), joint.axis)
        carried = [data.joint(each.name).xanchor for each in links.tree.moving_below(joint.child)]
        length = max((np.linalg.norm(at - data.joint(joint.name).xanchor) for at in carried), default=np.inf)
        if np.linalg.norm(corners.mean(axis=0)) > length + np.linalg.norm(np.ptp(corners, axis=0)):
            far.append(joint.name)
    middle = np.median(data.xanchor[1:], axis=0)
    together = [each.name for each in joints if np.allclose(data.joint(each.name).xanchor, middle, atol=1e-5)]
    advice = "Put each joint's <origin> where its link turns, and measure that link's shapes from there."
    if len(together) > max(3, len(joints) / 2):
        return f"The joints {listed(together)} are all at one point, so its limbs swing about that. {advice}"
    return f"The joints {listed(far)} lie far from the links that they turn. {advice}" if len(far) > 1 else None


def _shrunken(links: Links) -> str | None:
    """If what collides is far smaller than what is seen, on every link that has both, and most have."""
    ratios = []
    for shapes in links.shapes.values():
        solids, looks = ([shape for shape in shapes if shape.is_solid == wanted] for wanted in (True, False))
        if solids and looks:
            ratios.append(size_of(solids) / size_of(looks))
    if 2 * len(ratios) <= len(links.shapes) or max(ratios) > 1 / 3:
        return None
    return (
        f"Its <visual> shapes are {1 / np.median(ratios):.0f} times the size of its <collision> shapes, and only the"
        " latter touch the ground. Bring both to the scale of its joints."
    )


def _astray(links: Links) -> str | None:
    """If what collides sticks far out of what is seen, on most links that have both."""
    is_astray = {}
    for name, shapes in links.shapes.items():
        solids, looks = ([shape for shape in shapes if shape.is_solid == wanted] for wanted in (True, False))
        if solids and looks:
            felt, seen = (np.vstack([shape.corners for shape in each]) for each in (solids, looks))
            is_astray[name] = np.abs(felt - felt.clip(seen.min(axis=0), seen.max(axis=0))).max() > 0.4 * size_of(looks)
    if 2 * len(names := [name for name in is_astray if is_astray[name]]) <= max(2, len(is_astray)):
        return None
    return (
        f"The <collision> shapes of {listed(names)} lie far outside their <visual> shapes, and it stands on the former."
        " Give both the same size and <origin>."
    )


def _whole(links: Links, data: mujoco.MjData) -> str | None:
    """If most links that carry another are as large as the robot, and far wider than the way to that other."""
    span, is_whole = np.linalg.norm(np.ptp(data.xanchor[1:], axis=0)), {}
    for name in links.joints:
        if (below := links.tree.moving_below(name)) and (shapes := links.shapes[name]):
            width = np.median(np.ptp(np.vstack([shape.corners for shape in shapes]), axis=0))
            way = max(np.linalg.norm(data.body(each.child).xpos - data.body(name).xpos) for each in below)
            is_exported = any(each.kind in ("mesh", "box") for each in shapes)  # a stubby rod was meant to be so
            is_whole[name] = is_exported and size_of(shapes) > 0.8 * span and width > 2 * way
    if 2 * len(names := [name for name in is_whole if is_whole[name]]) <= max(2, len(is_whole)):
        return None
    return (
        f"The shapes of {listed(names)} are each as large as the whole robot."
        " Export each link's mesh with only its own parts."
    )


def _doubt_units(links: Links, model: mujoco.MjModel) -> None:
    data = Body(model).rest
    sides = np.ptp(np.vstack([data.xpos[1:], *extents(model, data, np.arange(model.ngeom), np.eye(3))]), axis=0)
    mass, volume = model.body_mass.sum(), sides.clip(sides.max() / 4).prod()
    size = f"It is {sides.max():.3g} m long and weighs {mass:.4g} kg"
    if cause := _scattered(links) or _shrunken(links):
        links.notices.add(cause)
    elif mass > _DENSEST * volume:
        links.notices.add(f"{size}, more than solid steel. If those are grams, divide its masses and inertias by 1000.")
    elif mass < _THINNEST * volume:
        links.notices.add(f'{size}, less than air. Check its masses. A mesh in mm needs scale="0.001 0.001 0.001".')
    elif cause := _unhinged(links, data) or _whole(links, data) or _astray(links):
        links.notices.add(cause)
    elif sides.max() > _LONGEST_M or mass > _HEAVIEST_KG:
        links.notices.add(f"{size}. If it is not that large, check the units of its export: URDF has m and kg.")


def _steadied(links: Links, model: mujoco.MjModel, joint: Joint, rating: Rating, most: float) -> tuple[Rating, float]:
    """A motor that passes its top speed within one step is thrown back faster still. Returns a rating and a rotor."""
    own = links.spec.joint(joint.name).armature + 1 / model.dof_invweight0[model.joint(joint.name).dofadr[0]]
    if rating.top_speed > _REACHED_RAD_S or model.opt.timestep * rating.slope < LONGEST_STEP * own:
        return rating, 0.0
    steady = rating._replace(peak=min(rating.peak, most))
    return steady, model.opt.timestep * steady.slope / LONGEST_STEP


def _doubt_effort(links: Links, joint: Joint, rating: Rating, mass: float) -> None:
    given, unit = joint.number("limit", "effort"), "N" if joint.kind == "prismatic" else "N m"
    if not given:
        guess = f"{rating.peak:.2g} {unit} at a velocity of {rating.top_speed:g}, which suits its size"
        text = f"There is no effort for {{}}, so the motor is {guess}. --passive frees a joint."
    elif given > rating.peak:
        text = f"The effort of {{}} looks like a placeholder: {given:g} {unit} on a robot of {mass:.3g} kg."
        text += f" That would shake it apart, so it gets {rating.peak:.3g}, which is still far more than walking needs."
    else:
        return
    links.notices.add(f"{text} --motors gives real ones.", joint.name)


def add_drives(links: Links, linkage: Linkage, passive: Sequence[str], refitted: Sequence[str]) -> None:
    """`refitted` are the patterns of joints that will get other motors."""
    spec, model = links.spec, links.spec.compile()
    length, mass, spin_up = model.stat.extent, model.body_mass.sum(), max(SPIN_UP_S, spec.option.timestep)
    moves, driven = linkage.moves(), _driven(links, model, linkage, passive, refitted)
    _doubt_units(links, model)
    if far := [each.name for each in moves if each.range and abs(np.clip(0, *each.range)) > 1]:
        text = "A linkage is drawn far outside the limits of {}, so it may start folded. Measure them from that pose."
        links.notices.add(text, *far)
    led = [joint for joint in links.joints.values() if joint not in driven and (joint.mimics or joint in moves)]
    for joint in driven + led:
        usual = _USUAL_EFFORT * 9.81 * mass * (1 if joint.kind == "prismatic" else length)
        added = spec.joint(joint.name)
        rating = Rating(joint.number("limit", "effort") or usual, joint.number("limit", "velocity") or _USUAL_RAD_S)
        added.armature = spin_up * min(rating.peak, usual) / min(rating.top_speed, _REACHED_RAD_S)
        if joint not in driven:
            added.armature *= 1 if joint.mimics else 0.02  # a pin has no rotor, but a rod with no inertia would shake
            continue
        store_numbers(spec, MOUNT + joint.name, Mount(armature=added.armature))
        if not any(fits(joint.name, pattern) for pattern in refitted):
            rating, rotor = _steadied(links, model, joint, rating, _MOST_EFFORT * usual)
            added.armature = max(added.armature, rotor)
            _doubt_effort(links, joint, rating, mass)
            _doubt_speed(links, joint, rating, length)
        add_drive(spec, added, rating)
