"""In the workshop's process: a child of a body, by our mutations or by the user's function."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from sweeprun import compat
from sweeprun.design.importing import exclude_overlaps
from sweeprun.design.inertia import by_id, is_unnamed, name_everything, without_added_names
from sweeprun.design.mounting import add_points, store_numbers
from sweeprun.design.mutation import ledger, mutations, users
from sweeprun.design.mutation.anatomy import Anatomy
from sweeprun.design.order import Bred, Breeding
from sweeprun.design.stretching import resize
from sweeprun.design.worker import blaming_the_robot, load
from sweeprun.errors import InvalidRobot
from sweeprun.store.atomic import write_files
from sweeprun.task.model.body import Body
from sweeprun.task.model.feet import solid_geoms
from sweeprun.task.model.names import Names
from sweeprun.task.model.soundness import overlaps
from sweeprun.values import listed

_TRIES = 60
_EMPTY_FRAME = r"\s*<frame(?![^>]*name=)[^>]*/>"  # moving a part leaves one behind
_SMALLEST = 0.7  # of the first body's size
_LEAST_SPACING, _DEEPEST = 0.08, 0.01  # shares of its length


def _name_parts(spec: Any) -> None:
    """For good, so that a policy still finds its joints once others have come or gone."""
    names = Names(model := spec.compile())
    name_everything(spec)
    model = spec.compile()
    for kind, own in (("body", names.bodies), ("joint", names.joints)):
        for index, element in by_id(spec, model, kind).items():
            if is_unnamed(element.name):
                element.name = own[index] if (short := own[index].removesuffix(".body")) in own else short


def _make_solid(spec: Any) -> tuple[str, ...]:
    """Or its descendants would step through their own legs. Those of a planar body stand for legs side by side."""
    name_everything(spec)
    model = (body := Anatomy(spec)).model
    solid = np.flatnonzero(solid_geoms(body.drawn))
    meets = model.geom_contype[solid, None] & model.geom_conaffinity[solid]
    used = np.bitwise_or.reduce(model.geom_contype | model.geom_conaffinity)
    free = [bit for bit in (1 << nth for nth in range(31)) if not used & bit]
    if body.flat is not None or (meets | meets.T).all() or not free:
        return ()
    geoms = by_id(spec, model, "geom")
    for geom in (geoms[index] for index in solid.tolist()):
        geom.contype, geom.conaffinity = geom.contype | free[0], geom.conaffinity | free[0]
    exclude_overlaps(spec, Anatomy(spec).stance)
    return ("Its file lets its links pass through each other. In this evolution they collide.",)


def _beyond(limbs: int, bounds: tuple[int, int]) -> int:
    return max(bounds[0] - limbs, limbs - bounds[1], 0)


def _depth(body: Anatomy) -> float:
    return max(overlaps(body.stance).values(), default=0.0) / body.stance.length


def _is_sound(old: Anatomy, new: Anatomy, order: Breeding) -> bool:
    """It is no worse than its parent in any of the ways that a simulation would let pass."""
    ghosts = [any(not len(each.balls(tip)) for tip in each.tips) for each in (old, new)]
    return (
        _beyond(new.limbs, order.limbs) < max(1, _beyond(old.limbs, order.limbs))
        and new.is_symmetric >= old.is_symmetric
        and ghosts[1] <= ghosts[0]  # an end that collides with nothing would go through the floor
        and new.spacing >= min(0.8 * old.spacing, _LEAST_SPACING)
        and _depth(new) <= max(_depth(old), _DEEPEST)
        and all(depth <= old.crossings.get(pair, 0.0) + _DEEPEST for pair, depth in new.crossings.items())
        and ledger.size_for(new.spec, new.drawn, order.most_mass) >= _SMALLEST
    )


def _mutate(spec: Any, order: Breeding, rng: np.random.Generator) -> tuple[Any, str]:
    name_everything(spec)
    add_points(spec, -1)
    body, wanted, changes = Anatomy(spec), 1 + rng.binomial(2, 0.15), list[str]()
    for _ in range(_TRIES if body.links else 0):
        if len(changes) >= wanted and not _beyond(body.limbs, order.limbs):
            break
        odds = mutations.ALL if body.loose else mutations.OF_ANY_BODY
        if body.loose and _beyond(body.limbs, order.limbs):
            odds = {mutations.copy_limb if body.limbs < order.limbs[0] else mutations.remove_limb: 1}
        mutate = [*odds][rng.choice(len(odds), p=np.divide([*odds.values()], sum(odds.values())))]
        # A loop may open, or MuJoCo may refuse it. Another mutation is tried then.
        with contextlib.suppress(InvalidRobot, ValueError):
            draft = Anatomy(body.spec.copy())
            change = mutate(draft, rng)
            if change and draft.spec.actuators and _is_sound(body, new := Anatomy(draft.spec), order):
                body, changes = new, [*changes, change]
    if not changes and body.loose and body.limbs < order.limbs[0]:
        raise InvalidRobot("it has no room for a copy of a limb. Lower --limbs, or start from a body with more.")
    if not changes:
        raise InvalidRobot("no mutation can change it, since it has no limb that is free to. Write one for --mutate.")
    spec, size = body.spec, ledger.size_for(body.spec, body.drawn, order.most_mass)
    if abs((factor := size / ledger.number(spec, ledger.SIZE)) - 1) > 1e-7:
        resize(spec, body.drawn, factor)
        store_numbers(spec, ledger.SIZE, (size,))
        if abs(factor - 1) >= 0.001:
            changes.append(f"all of it {abs(factor - 1):.1%} {'larger' if factor > 1 else 'smaller'}, for its mass")
    add_points(spec, 1)
    _tidy_meshes(spec)
    return spec, "; ".join(changes)


def _tidy_meshes(spec: Any) -> None:
    """Each stretch makes another, under a longer name."""
    users_of = [*spec.geoms, *(site for site in spec.sites if hasattr(site, "meshname"))]
    copies = [mesh for mesh in spec.meshes if re.search(r"_x[\d.e_+-]+$", mesh.name)]
    stale = [mesh for mesh in spec.meshes if any(each.name.startswith(f"{mesh.name}_x") for each in copies)]
    for mesh in {each.name: each for each in (*stale, *copies)}.values():
        if not (own := [each for each in users_of if each.meshname == mesh.name]):
            compat.delete_from(spec, mesh)
        elif mesh in copies:
            stem, taken = re.sub(r"(_x[\d.e_+-]+)+$", "", mesh.name), {each.name for each in spec.meshes}
            mesh.name = next(name for nth in range(len(taken) + 1) if (name := f"{stem}_x{nth}") not in taken)
            for each in own:
                each.meshname = mesh.name


def _difference(before: list[str], after: list[str]) -> str:
    new, gone = [name for name in after if name not in before], [name for name in before if name not in after]
    return "; ".join([f"a new {listed(new)}"] * bool(new) + [f"no {listed(gone)}"] * bool(gone)) or "other values"


@blaming_the_robot()
def breed(files: dict[str, bytes], order: Breeding) -> Bred:
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as folder:
        write_files(Path(folder), files)
        spec = load(Path(folder))
        spec.compiler.fusestatic = spec.compiler.discardvisual = False  # they would renumber what is being changed
        joints, change, rng = [each.name for each in spec.joints], "", np.random.default_rng(order.seed)
        function, notices = order.own and users.load(order.own), tuple[str, ...]()
        if order.seed is None:
            _name_parts(spec)
            if not function:
                ledger.weigh_motors(spec, Body(spec.compile()))
                notices = _make_solid(spec)
        elif order.own:
            spec = users.call(function, order.own, spec, rng)
        else:
            spec, change = _mutate(spec, order, rng)
        if not Body(spec.compile()).trunks:
            raise InvalidRobot("it has no actuator that moves a body, so there is nothing to learn.")
        name_everything(spec)
        body, after = Anatomy(spec), [each.name for each in spec.joints]
        compat.save_as_written(spec)
        xml = re.sub(_EMPTY_FRAME, "", without_added_names(spec.to_xml()))
    assets = {name: data for name, data in files.items() if not name.endswith(".xml")} | dict(spec.assets)
    motors, is_restructured = compat.actuator_count(body.model), {*joints} != {*after}
    change = change or _difference(joints, after)
    return Bred(xml, assets, change, is_restructured, body.drawn.mass, body.limbs, motors, notices)
