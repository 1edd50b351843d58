"""Mutations within BodyGen's space for its crawler. They keep to the part of it that is symmetric.

A limb's name is its side, its place on the ball, and a digit for each level below that. Its body is at its joint.
They need a MuJoCo that saves `fromto` as it was written, as 4.2 does.
"""

import mujoco
import numpy as np

REACH, RADII, GEARS, MOST_BACK = 0.5, (0.03, 0.10), (20, 400), 0.2
LEVELS, CHILDREN = 3, "12"
SHORTEST = 0.05


def end_of(limb):
    return limb.first_geom().fromto[3:5].copy()


def shape(spec, name, end, radius, back, gear):
    for side, image in (("L", (1, 1)), ("R", (1, -1))):
        limb, tip = spec.body(side + name), np.append(end * image, 0)
        limb.first_geom().fromto = [*(-back * tip / np.linalg.norm(tip)), *tip]
        limb.first_geom().size[0], spec.actuator(side + name).gear[0] = radius, gear
        for child in limb.bodies:
            child.pos = tip


def reshape(spec, name, rng, longer, thicker, stronger, sideways):
    geom, gear = spec.body("L" + name).first_geom(), spec.actuator("L" + name).gear[0]
    end = (geom.fromto[3:5] * longer + rng.normal(0, sideways, 2)).clip(-REACH, REACH)
    back = np.clip(np.linalg.norm(geom.fromto[:3]) + rng.normal(0, sideways / 3), 0, MOST_BACK)
    if np.linalg.norm(end) > SHORTEST:
        shape(spec, name, end, np.clip(geom.size[0] * thicker, *RADII), back, np.clip(gear * stronger, *GEARS))


def grow(spec, name, digit):
    for side in "LR":
        parent, new = spec.body(side + name), side + name + digit
        limb = parent.add_body(name=new, pos=[*end_of(parent), 0])
        limb.add_joint(name=new, axis=parent.first_joint().axis)
        geom = parent.first_geom()
        limb.add_geom(type=geom.type, size=geom.size, fromto=geom.fromto)
        motor = spec.add_actuator(name=new, target=new, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.gear = spec.actuator(side + name).gear


def mutate(spec, rng):
    names, chance = [limb.name[1:] for limb in spec.bodies if limb.name.startswith("L")], rng.random()
    room = [(name, d) for name in names for d in CHILDREN if len(name) < LEVELS and name + d not in names]
    tips = [name for name in names if len(name) > 1 and not spec.body("L" + name).bodies]
    if chance < 0.25 and room:
        name, digit = room[rng.integers(len(room))]
        grow(spec, name, digit)
        reshape(spec, name + digit, rng, 1, 1, 1, 0.1)
    elif chance < 0.33 and tips:
        name = rng.choice(tips)
        for side in "LR":
            spec.delete(spec.body(side + name))
    else:
        factors = rng.lognormal(0, (0.2, 0.25, 0.3))
        for name in names if rng.random() < 0.5 else [rng.choice(names)]:
            reshape(spec, name, rng, *factors, 0.1)
    return spec
