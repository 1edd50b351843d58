"""Moving, copying and removing a link with all that it carries. MuJoCo takes along or drops what refers to those."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sweeprun import compat
from sweeprun.design.direction import anchor_on_parent, origin_of
from sweeprun.design.inertia import matrix_of, name_everything, quaternion_of
from sweeprun.design.mutation import ledger
from sweeprun.design.mutation.anatomy import Anatomy
from sweeprun.design.shapes import place
from sweeprun.design.stretching import set_down_as
from sweeprun.task.model.body import plain_name
from sweeprun.task.model.names import Names

_OF_A_KEY = ("qpos", "qvel", "ctrl", "act")


class Graft(NamedTuple):
    """In the stance: where a link's joint is to be, and how far the link is turned about that."""

    link: int
    host: int
    anchor: Any
    turn: Any


def _hang(body: Anatomy, element: Any, graft: Graft) -> None:
    model, link, host = body.model, graft.link, graft.host
    axes = body.axes(host).T @ graft.turn @ body.axes(model.body_parentid[link]) @ matrix_of(model.body_quat[link])
    # A slide's anchor is where the stance has it, but its link is placed as it is drawn.
    slid = body.anchor(link) - body.stance.rest.xpos[model.body_parentid[link]]
    slid = slid - body.axes(model.body_parentid[link]) @ anchor_on_parent(model, link)
    anchor = body.axes(host).T @ (graft.anchor - graft.turn @ slid - body.stance.rest.xpos[host])
    place(element, body.elements[host], anchor - axes @ origin_of(model, link), quaternion_of(axes))


def move(body: Anatomy, grafts: list[Graft]) -> None:
    """Each stays on its parent."""
    for graft in grafts:
        _hang(body, body.elements[graft.link], graft._replace(host=int(body.model.body_parentid[graft.link])))
    set_down_as(body.spec, body.drawn)


@contextlib.contextmanager
def _keeping_keys(body: Anatomy, suffixes: list[str]) -> Iterator[None]:
    """Each joint and actuator keeps its numbers, and a copy gets those of its original."""
    spec, old = body.spec, body.model
    kept = [{"name": key.name, "time": key.time, "mpos": [*key.mpos], "mquat": [*key.mquat]} for key in spec.keys]
    for key in list(spec.keys):
        compat.delete_from(spec, key)
    spec.nkey = 0
    yield
    name_everything(spec)
    keys, before, after = [spec.add_key(**each) for each in kept], Names(old), Names(spec.compile())
    for field in _OF_A_KEY if keys else ():
        places = {name: index for index, name in enumerate(before.of_field(field))}
        originals = (re.sub("|".join(suffixes), "", name) for name in after.of_field(field))
        sources = [places.get(name, -1) for name in originals]
        for key, numbers in zip(keys, getattr(old, f"key_{field}"), strict=False):
            if numbers.any():
                setattr(key, field, np.append(numbers, 0.0)[sources])
    set_down_as(spec, body.drawn)


def _entries(body: Anatomy, link: int) -> list[Any]:
    return ledger.entries(body.spec, [*map(body.name, body.below[link])], _joint_names(body, body.below[link]))


def _joint_names(body: Anatomy, links: list[int]) -> list[str]:
    return [plain_name(body.model, "joint", joint) for joint in body.joints(links)]


def copy(body: Anatomy, grafts: list[Graft]) -> list[str]:
    """Returns the names of the copies, which have a suffix that no part has had."""
    spec, taken = body.spec, body.model.names.decode(errors="replace")
    free = (suffix for count in itertools.count(2) if (suffix := f"~{count}") not in taken)
    suffixes, names = list(itertools.islice(free, len(grafts))), []
    spec.copy_during_attach = True
    with _keeping_keys(body, [rf"{suffix}(?!\d)" for suffix in suffixes]):
        for graft, suffix in zip(grafts, suffixes, strict=True):
            spec.compile()  # only then does it know what refers to what
            new = body.elements[graft.host].add_frame().attach_body(body.elements[graft.link], "", suffix)
            _hang(body, new, graft)
            ledger.copy_entries(spec, _entries(body, graft.link), suffix, _joint_names(body, [graft.link]))
            names.append(new.name)
    return names


def remove(body: Anatomy, links: list[int]) -> None:
    ledger.set_motor_masses(body.spec, body.model, dict.fromkeys(body.joints(links), 0.0))
    with _keeping_keys(body, []):
        for link in links:
            for entry in _entries(body, link):
                compat.delete_from(body.spec, entry)
            compat.delete_body(body.spec, body.elements[link])
