"""Our mutations. Each changes the spec and says how, or returns "" if it finds nothing to change."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from numpy.random import Generator

from sweeprun.design.direction import direction_of
from sweeprun.design.inertia import by_id, matrix_of
from sweeprun.design.mounting import mounts_of, store_numbers
from sweeprun.design.mutation import grafting, ledger
from sweeprun.design.mutation.anatomy import SAME, Anatomy
from sweeprun.design.mutation.grafting import Graft
from sweeprun.design.scaling import strengthen
from sweeprun.design.shapes import place
from sweeprun.design.stretching import lengthen
from sweeprun.design.transmissions import joints_of_actuator
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import HINGE, Body, is_wheel, plain_name
from sweeprun.values import listed

# Nothing in the simulation breaks or overheats, so it would reward ever longer, thinner and stronger limbs.
_FACTORS = 0.4, 2.5
_NEW_SEGMENT = 0.6  # of the length of the one that it is copied from
_LEVEL_COPIES = 0.9


def _pick(rng: Generator, among: list[Any]) -> Any:
    return among[rng.integers(len(among))]


def _step(rng: Generator, usual: float) -> float:
    """Never so small that a trial's noise would hide it."""
    return float(rng.choice((-1, 1)) * rng.uniform(0.5, 1.5) * usual)


def _some_links(body: Anatomy, rng: Generator) -> list[int]:
    """One, its like in each limb, all that it carries, or all. A change to many shows soonest."""
    link = _pick(rng, body.links)
    return body.with_twins(_pick(rng, [[link], body.alike(link), body.alike(link), body.below[link], body.links]))


def _have_room(spec: Any, kind: str, names: list[str], factor: float) -> bool:
    return all(_FACTORS[0] <= ledger.number(spec, kind + name) * factor <= _FACTORS[1] for name in names)


def _record(spec: Any, kind: str, names: list[str], factor: float, words: tuple[str, str]) -> str:
    for name in names:
        store_numbers(spec, kind + name, (ledger.number(spec, kind + name) * factor,))
    return f"{listed(names)} {abs(factor - 1):.0%} {words[int(factor > 1)]}"


def change_length(body: Anatomy, rng: Generator) -> str:
    factor, links = np.exp(_step(rng, 0.25)), [body.trunk] if rng.random() < 0.15 else _some_links(body, rng)
    links = [link for link in links if direction_of(body.drawn, link) is not None]
    # A ball keeps its size, so the limbs that it carries would float.
    links = [link for link in links if link in body.tips or len(body.balls(link)) != 1]
    links = [link for link in links if _have_room(body.spec, ledger.LENGTH, [body.name(link)], factor)]
    if not links:
        return ""
    lengthen(body.spec, body.drawn, (links, factor))
    return _record(body.spec, ledger.LENGTH, [*map(body.name, links)], factor, ("shorter", "longer"))


def change_strength(body: Anatomy, rng: Generator) -> str:
    """A motor from a data sheet has no price, and stays as it is."""
    spec, model, factor, chosen = body.spec, body.model, np.exp(_step(rng, 0.35)), body.joints(_some_links(body, rng))
    names = {joint: plain_name(model, "joint", joint) for joint in range(model.njnt)}
    worths = {joint: ledger.worth(spec, name) for joint, name in names.items()}
    free = {j for j, name in names.items() if worths[j] and _have_room(spec, ledger.STRENGTH, [name], factor)}
    actuators = [each for each in actuators_of(model) if (own := joints_of_actuator(each)) & {*chosen} and own <= free]
    if not (joints := sorted({joint for each in actuators for joint in joints_of_actuator(each)})):
        return ""
    strengthen(spec, model, actuators, factor)
    masses = {joint: mount.mass for joint, mount in mounts_of(model).items() if joint in joints}
    for joint, mass in masses.items():
        masses[joint] = max(mass * factor, mass + worths[joint] * (factor - 1))
    ledger.set_motor_masses(spec, model, masses)
    return _record(spec, ledger.STRENGTH, [names[joint] for joint in joints], factor, ("weaker", "stronger"))


def _barred(body: Anatomy, *, is_in_the_middle: bool) -> list[Any]:
    """The ways along which a link may not move, for a planar body to stay planar and a symmetric one symmetric."""
    return [way for way in (body.flat, body.left if is_in_the_middle else None) if way is not None]


def _barred_to(body: Anatomy, link: int) -> list[Any]:
    return _barred(body, is_in_the_middle=body.twins.get(link) == link)


def _turn(rng: Generator, angle: float, barred: list[Any]) -> Any:
    """About one of the world's axes, if one moves nothing along those ways."""
    if not (axes := [axis for axis in SAME if all(axis @ way for way in barred)]):
        return SAME
    mujoco.mju_axisAngle2Quat(quaternion := np.zeros(4), _pick(rng, axes), angle)
    return matrix_of(quaternion)


def _towards(body: Anatomy, rng: Generator, link: int, host: int, share: float, barred: list[Any]) -> Any:
    """From its joint, so far towards a place on the host's surface or another joint on it. So no limb floats."""
    way, anchor = rng.normal(size=3), body.anchor(link)
    places = [ball[:3] + ball[3] * way / np.linalg.norm(way) for ball in body.balls(host)]
    places += [body.anchor(each) for each, parent in body.parents.items() if parent == host]
    if any(each[2] for each in barred):  # it stays at its height, so the place must be near that
        places = sorted(places, key=lambda place: abs(place[2] - anchor[2]))[: len(places) // 2 + 1]
    target, middle = _pick(rng, places), body.stance.rest.xpos[body.trunk]
    if body.twins.get(host) == host and ((target - middle) @ body.left) * ((anchor - middle) @ body.left) < 0:
        target = middle + body.reflection @ (target - middle)
    shift = share * (target - anchor)
    for way in barred:
        shift = shift - way * (way @ shift)
    return shift


def _grafts(body: Anatomy, sides: list[tuple[int, Any]], host: int, shift: Any, turn: Any) -> list[Graft]:
    hosts = host, body.twins.get(host, host)
    return [
        Graft(link, own, body.anchor(link) + image @ shift, image @ turn @ image)
        for (link, image), own in zip(sides, hosts, strict=False)
    ]


def _words(body: Anatomy, sides: list[tuple[int, Any]]) -> str:
    return listed([*dict.fromkeys(body.name(link) for link, _ in sides)])


def _a_limb(body: Anatomy, rng: Generator) -> int:
    """Mostly a whole one, and else its outer part."""
    whole = [link for link in body.loose if body.begins_a_limb(link)]
    return int(_pick(rng, whole if whole and rng.random() < 0.7 else body.loose))


def move_limb(body: Anatomy, rng: Generator) -> str:
    link = _a_limb(body, rng)
    host, sides = body.parents[link], body.sides(link)
    shift = _towards(body, rng, link, host, rng.uniform(0.1, 0.4), _barred_to(body, link))
    if not body.begins_a_limb(link) or (far := np.linalg.norm(shift)) < 0.03 * body.stance.length:
        return ""
    grafting.move(body, _grafts(body, sides, host, shift, SAME))
    outwards = body.left * np.sign((body.anchor(link) - body.stance.rest.xpos[body.trunk]) @ body.left)
    ways = {"forward": SAME[0], "back": -SAME[0], "up": SAME[2], "down": -SAME[2], "out": outwards, "in": -outwards}
    return f"{_words(body, sides)} moved {100 * far:.2g} cm, mostly {max(ways, key=lambda way: ways[way] @ shift)}"


def turn_limb(body: Anatomy, rng: Generator) -> str:
    link, angle = _pick(rng, body.loose), _step(rng, 0.25)
    if (turn := _turn(rng, angle, _barred_to(body, link))) is SAME:
        return ""
    grafting.move(body, _grafts(body, body.sides(link), body.parents[link], np.zeros(3), turn))
    return f"{_words(body, body.sides(link))} turned {abs(np.degrees(angle)):.0f} degrees"


def tilt_axis(body: Anatomy, rng: Generator) -> str:
    model, link, angle = body.model, _pick(rng, body.loose), _step(rng, 0.5)
    turn = _turn(rng, angle, _barred_to(body, link))
    nth = rng.integers(model.body_jntnum[link])
    joints = [(body.joints([each])[nth], each, image) for each, image in body.sides(link)]
    first = body.stance.axis(joints[0][0])
    if model.jnt_type[joints[0][0]] != HINGE or (cosine := first @ turn @ first) > np.cos(0.15):
        return ""
    if is_wheel(body.drawn, joints[0][0]):  # it would wobble. `turn_limb` tilts it with its axle
        return ""
    elements = by_id(body.spec, model, "joint")
    for joint, own, image in joints:
        local = body.axes(own).T @ image @ turn @ image @ body.axes(own)
        place(elements[joint], body.elements[own], model.jnt_pos[joint])
        elements[joint].axis = local @ model.jnt_axis[joint]
    grafting.move(body, [])
    names = listed([elements[joint].name for joint, _, _ in joints])
    return f"the axis of {names} tilted {np.degrees(np.arccos(cosine)):.0f} degrees"


def copy_limb(body: Anatomy, rng: Generator) -> str:
    """Beside its original, or on the trunk. One in the middle may become a pair."""
    link = _a_limb(body, rng)
    host, sides = body.parents[link] if rng.random() < 0.5 else body.trunk, body.sides(link)
    is_in_the_middle = body.twins.get(link) == link
    if is_in_the_middle and body.drawn.can_travel_along(body.left) and rng.random() < 0.7:
        sides, is_in_the_middle = [*sides, (link, body.reflection)], False
    share = rng.uniform(0.4, 1) if host == body.parents[link] else 1.0
    # Most copies of a leg stay at its height, or they would not reach the ground.
    is_level = body.parents[link] == body.trunk and rng.random() < _LEVEL_COPIES
    barred = _barred(body, is_in_the_middle=is_in_the_middle) + [SAME[2]] * is_level
    shift = _towards(body, rng, link, host, share, barred)
    turn = _turn(rng, angle := _step(rng, 0.7) * (rng.random() < 0.5), barred)
    grafting.copy(body, _grafts(body, sides, host, shift, turn))
    turned = f", turned {abs(np.degrees(angle)):.0f} degrees" * (not np.allclose(turn, SAME))
    return f"a copy of {_words(body, sides)} on {body.name(host)}{turned}"


def add_segment(body: Anatomy, rng: Generator) -> str:
    """A limb's last link is copied to its own end, and made shorter."""
    link = _pick(rng, body.tips)
    if link not in body.loose or direction_of(body.drawn, link) is None:
        return ""
    turn = _turn(rng, _step(rng, 0.4), _barred_to(body, link))
    names = grafting.copy(body, _grafts(body, body.sides(link), link, body.end(link) - body.anchor(link), turn))
    model = body.spec.compile()
    lengthen(body.spec, Body(model), ([model.body(name).id for name in names], _NEW_SEGMENT))
    return f"a new segment on {_words(body, body.sides(link))}"


def remove_limb(body: Anatomy, rng: Generator) -> str:
    sides = body.sides(_a_limb(body, rng))
    if sum(len(body.below[link]) for link, _ in sides) == len(body.links):
        return ""
    grafting.remove(body, [link for link, _ in sides])
    return f"no {_words(body, sides)}"


Mutate = Callable[[Anatomy, Generator], str]
# With how often each is tried. All but the first two need a link that is loose. Most copies find no room.
OF_ANY_BODY: dict[Mutate, float] = {change_length: 6, change_strength: 5}
ALL = OF_ANY_BODY | {move_limb: 2, turn_limb: 1.5, tilt_axis: 1.5, copy_limb: 3, add_segment: 1, remove_limb: 1}
