"""Legged robots of several builds as URDF, drawn along any axes and listed in any order."""

import numpy as np

X, Y, Z = np.eye(3)
WIDE = (-1.5, 1.5)
SIDES = {"left": 1, "right": -1}


def _legs(rows, joints):
    """A joint is its name, its axis, its range, and the way to the next. `joints` is given the way outwards."""
    return {f"{row}{side}": ((x, 0.05 * y, 0), joints(y * Y)) for row, x in rows.items() for side, y in SIDES.items()}


TWO, FOUR, SIX = {"": 0}, {"front_": 0.1, "rear_": -0.1}, {"front_": 0.1, "middle_": 0, "rear_": -0.1}
BUILDS = {
    "quadruped": _legs(
        FOUR, lambda out: [("roll", X, WIDE, 0.03 * out), ("hip", Y, WIDE, -0.1 * Z), ("knee", Y, (-2.5, 0), -0.1 * Z)]
    ),
    "splayed quadruped": _legs(
        FOUR,
        lambda out: [("roll", X, (-2, 2), 0.02 * out), ("hip", Z, WIDE, 0.1 * out), ("knee", Z, (-2, 2), 0.1 * out)],
    ),
    "biped": _legs(
        TWO,
        lambda _: [
            ("hip", Y, WIDE, -0.1 * Z),
            ("knee", Y, (0, 2.2), -0.1 * Z),
            ("ankle", Y, (-1, 1), 0.06 * X),
        ],
    ),
    "slanted biped": _legs(
        TWO,
        lambda out: [
            ("hip", (Y + 0.7 * out[1] * Z) / np.hypot(1, 0.7), WIDE, -0.01 * Z),
            ("roll", X, WIDE, -0.01 * Z),
            ("yaw", Z, WIDE, -0.08 * Z),
            ("knee", Y, (0.2, 2.2), -0.1 * Z),
            ("ankle", Y, (-1, 1), 0.06 * X),
        ],
    ),
    "flat hexapod": _legs(
        SIX,
        lambda out: [
            ("coxa", Z, (-1, 1), 0.03 * out),
            ("femur", X, WIDE, 0.06 * out),
            ("tibia", X, (-2, 2), 0.1 * out),
        ],
    ),
    "folded on wheels": _legs(
        TWO,
        lambda out: [
            ("hip", Y, (-1.3, 0.1), -0.1 * X),
            ("knee", Y, (-0.1, 2.4), 0.1 * X + 0.03 * out),
            ("wheel", Y, None, 0 * X),
        ],
    ),
}
LEGLESS = {
    "snake": {"spine": (-0.1 * X, [(f"{nth}", Z, WIDE, -0.1 * X) for nth in range(4)])},
    "balancer": _legs(TWO, lambda _: [("wheel", Y, None, 0 * X)]),
    "cart": _legs({"": 0.1}, lambda _: [("wheel", Y, None, 0 * X)]),
}


def urdf(build, turn=None, rng=None, rename=str, effort=1.5, ranges=1.0):
    """With `turn`, whose rows are its forward, left and up in the file's axes. `rng` shuffles it."""
    turn, limbs = np.eye(3) if turn is None else turn, (BUILDS | LEGLESS)[build]

    def text(vector):
        return " ".join(f"{each:.6g}" for each in np.asarray(vector) @ turn + 0.0)

    def link(name, mass, centre, shape):
        inertia = f'ixx="{mass / 1e3}" iyy="{mass / 1e3}" izz="{mass / 1e3}" ixy="0" ixz="0" iyz="0"'
        origin = f'<origin xyz="{text(centre)}"/>'
        inertial = f'<inertial>{origin}<mass value="{mass}"/><inertia {inertia}/></inertial>'
        return f'<link name="{name}">{inertial}<collision>{origin}<geometry>{shape}</geometry></collision></link>'

    def box(sizes):
        return f'<box size="{text(sizes).replace("-", "")}"/>'

    parts = [link("trunk", 1.2, 0.02 * Z, box((0.2 if len(limbs) > 2 else 0.08, 0.07, 0.04)))]
    for leg, (at, joints) in limbs.items():
        parent = "trunk"
        for joint, axis, limits, way in joints:
            name, kind = rename(f"{leg}_{joint}"), "revolute" if limits else "continuous"
            limit = f'lower="{limits[0] * ranges}" upper="{limits[1] * ranges}"' if limits else ""
            parts += [
                link(f"{name}_link", 0.05, way / 2, box(abs(way) + 0.01) if limits else '<sphere radius="0.04"/>'),
                f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{name}_link"/>'
                f'<origin xyz="{text(at)}"/><axis xyz="{text(axis)}"/>'
                f'<limit {limit} effort="{effort}" velocity="10"/></joint>',
            ]
            parent, at = f"{name}_link", way
    return f'<robot name="made">{"".join(rng.permutation(parts) if rng else parts)}</robot>'


def five_bar(knee_x, rolls=False):
    """MJCF. Each leg has two motors and two free knees, and its shins meet at the foot."""

    def side(name, x, y, sign):
        return f"""<body pos="{x + sign * 0.015} {y} 0"><joint name="{name}_motor" range="-90 90"/>
        <geom fromto="0 0 0 {sign * knee_x} 0 -0.06"/><body name="{name}" pos="{sign * knee_x} 0 -0.06">
        <joint name="{name}_pin"/><geom fromto="0 0 0 {-sign * (knee_x + 0.015)} 0 -0.11"/></body></body>"""

    legs = {f"leg{nth}": at for nth, at in enumerate([(0.1, 0.06), (0.1, -0.06), (-0.1, 0.06), (-0.1, -0.06)])}
    hip = '<body><joint name="{}_roll" axis="1 0 0" pos="0 {} 0"/><geom size="0.01" type="sphere"/>{}</body>'
    pairs = {leg: side(f"{leg}_a", *at, 1) + side(f"{leg}_b", *at, -1) for leg, at in legs.items()}
    sides = "".join(hip.format(leg, legs[leg][1], pair) if rolls else pair for leg, pair in pairs.items())
    loops = "".join(f'<connect body1="{leg}_a" body2="{leg}_b" anchor="{-knee_x - 0.015} 0 -0.11"/>' for leg in legs)
    motors = "".join(f'<position joint="{leg}_{end}_motor"/>' for leg in legs for end in "ab")
    return f"""<mujoco><option integrator="implicitfast"/><default><joint axis="0 1 0" armature="0.001"/>
    <geom type="capsule" size="0.006" mass="0.03" conaffinity="0"/><equality solref="0.004 1"/>
    <position kp="6" kv="0.1" forcerange="-1.5 1.5" ctrlrange="-1.5 1.5"/></default>
    <worldbody><geom type="plane" size="0 0 1" conaffinity="1"/><body pos="0 0 0.2"><freejoint/>
    <geom type="box" size="0.14 0.045 0.025" mass="1.2"/>{sides}</body></worldbody>
    <equality>{loops}</equality><actuator>{motors}</actuator></mujoco>"""
