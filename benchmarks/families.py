"""Seeded families of bodies, for judging the learner. Even numbers are for tuning, and odd ones are held back.

Bodies whose numbers differ by a multiple of 18 are siblings, within 6% in every size. So the best few are close.
Each thousand has litters of its own.
"""

import math
import random

_FLOOR = '<geom name="floor" type="plane" size="0 0 1" conaffinity="1"/>'


LITTERS = 18


class Genes(random.Random):
    own: random.Random | None = None  # what sets a sibling apart


def _spread(rng: Genes, usual: float, low: float, high: float) -> float:
    return (
        usual * math.exp(rng.uniform(math.log(low), math.log(high))) * (rng.own.uniform(0.94, 1.06) if rng.own else 1)
    )


def _model(options: str, defaults: str, root: str, joints: list[str]) -> str:
    motors = "".join(f'<motor joint="{joint}"/>' for joint in joints)
    return f"""<mujoco><option {options}/><default>{defaults}</default>
    <worldbody>{_FLOOR}{root}</worldbody><actuator>{motors}</actuator></mujoco>"""


def runner(rng: Genes) -> str:
    """Planar, with two or three springy legs."""
    count, half, gear = rng.choice((2, 2, 3)), _spread(rng, 0.4, 0.7, 1.4), _spread(rng, 30, 0.6, 1.7)
    thigh, shin, bend = _spread(rng, 0.21, 0.7, 1.4), _spread(rng, 0.21, 0.7, 1.4), rng.uniform(-0.09, 0.09)
    stiffness, legs = _spread(rng, 25, 0.5, 2), ""
    for leg in range(count):
        legs += f"""<body pos="{half * (1 - 2 * leg / (count - 1)):.3f} 0 0">
        <joint name="hip{leg}" axis="0 1 0" range="-50 50" stiffness="{stiffness:.1f}"/>
        <geom fromto="0 0 0 {bend:.3f} 0 {-thigh:.3f}" size="0.04"/><body pos="{bend:.3f} 0 {-thigh:.3f}">
        <joint name="knee{leg}" axis="0 1 0" range="-50 50" stiffness="{stiffness:.1f}"/>
        <geom fromto="0 0 0 {-bend:.3f} 0 {-shin:.3f}" size="0.035"/></body></body>"""
    free = 'armature="0" damping="0"'
    root = f"""<body pos="0 0 {thigh + shin + 0.05:.3f}"><joint type="slide" axis="1 0 0" {free}/>
    <joint type="slide" axis="0 0 1" {free}/><joint axis="0 1 0" {free}/>
    <geom fromto="{-half:.3f} 0 0 {half:.3f} 0 0" size="0.05"/>{legs}</body>"""
    defaults = f"""<joint armature="0.1" damping="1.5"/><geom type="capsule" conaffinity="0"/>
    <motor ctrlrange="-1 1" gear="{gear:.1f}"/>"""
    joints = [f"{kind}{leg}" for leg in range(count) for kind in ("hip", "knee")]
    return _model('timestep="0.01" integrator="implicitfast"', defaults, root, joints)


def crawler(rng: Genes) -> str:
    """In 3D, with four or six sprawling legs."""
    pairs, half, gear = rng.choice((2, 2, 3)), _spread(rng, 0.24, 0.8, 1.4), _spread(rng, 12, 0.6, 1.7)
    out, down, splay = _spread(rng, 0.17, 0.7, 1.4), _spread(rng, 0.22, 0.7, 1.4), rng.uniform(0, 0.1)
    legs, joints = "", []
    for pair in range(pairs):
        for side in (1, -1):
            name = f"{pair}{'lr'[side < 0]}"
            joints += [f"hip{name}", f"knee{name}"]
            legs += f"""<body pos="{half * (1 - 2 * pair / (pairs - 1)):.3f} {0.08 * side} 0">
            <joint name="hip{name}" axis="0 0 {side}" range="-35 35"/>
            <geom fromto="0 0 0 0 {out * side:.3f} 0" size="0.035"/><body pos="0 {out * side:.3f} 0">
            <joint name="knee{name}" axis="{side} 0 0" range="-20 40"/>
            <geom fromto="0 0 0 0 {splay * side:.3f} {-down:.3f}" size="0.03"/></body></body>"""
    root = f"""<body pos="0 0 {down + 0.05:.3f}"><freejoint/>
    <geom fromto="{-half:.3f} 0 0 {half:.3f} 0 0" size="0.08" density="600"/>{legs}</body>"""
    defaults = f"""<joint armature="0.1" damping="1"/><geom type="capsule" conaffinity="0"/>
    <motor ctrlrange="-1 1" gear="{gear:.1f}"/>"""
    return _model('timestep="0.01" integrator="implicitfast"', defaults, root, joints)


def ant(rng: Genes) -> str:
    """Light, with strong motors: the build of gymnasium's Ant, with limbs from 0.3 to 2 times as long and thick."""
    lengths = [_spread(rng, usual, 0.3, 2) for usual in (0.2, 0.2, 0.4)]
    radii = [_spread(rng, 0.08, 0.3, 2) for _ in lengths]
    legs, joints = "", []
    for leg, (x, y) in enumerate(((1, 1), (-1, 1), (-1, -1), (1, -1))):
        ends = [f"{x * length:.3f} {y * length:.3f} 0" for length in lengths]
        geoms = [f'<geom fromto="0 0 0 {end}" size="{radius:.3f}"/>' for end, radius in zip(ends, radii, strict=True)]
        joints += [f"hip{leg}", f"ankle{leg}"]
        legs += f"""{geoms[0]}<body pos="{ends[0]}"><joint name="hip{leg}" axis="0 0 1" range="-30 30"/>{geoms[1]}
        <body pos="{ends[1]}"><joint name="ankle{leg}" axis="{-y} {x} 0" range="30 70"/>{geoms[2]}</body></body>"""
    height = max(0.25, 1.33 * lengths[2] + radii[2]) + 0.1
    root = f'<body pos="0 0 {height:.3f}"><freejoint/><geom type="sphere" size="0.25"/>{legs}</body>'
    defaults = """<joint armature="1" damping="1"/><motor ctrlrange="-1 1" gear="150"/>
    <geom type="capsule" conaffinity="0" density="5" friction="1 0.5 0.5" margin="0.01"/>"""
    return _model('timestep="0.01" integrator="RK4"', defaults, root, joints)


FAMILIES = {"runner": runner, "crawler": crawler, "ant": ant}


def body(family: str, number: int) -> str:
    genes = Genes(f"{family}{number // 1000 * 1000 + number % LITTERS}")
    genes.own = random.Random(f"{family}{number}") if number >= LITTERS else None
    return FAMILIES[family](genes)
