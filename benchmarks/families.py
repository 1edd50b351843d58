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


def unimal(rng: Genes) -> str:
    """A random tree of limbs on a small head, with DERL's sizes and gears. Its left is the mirror of its right."""
    joints: list[str] = []

    def limb(name: str, start: str, way: tuple[float, float, float], sign: int, genes: dict, below: str) -> str:
        hinges = ""
        for axis, (low, high), gear in genes["hinges"]:
            # Both are square to the limb: one is level, and the other is not.
            level = (-way[1], way[0], 0) if abs(way[2]) < 0.99 else (0, 1, 0)
            x, y, z = level if axis else _cross(way, level)
            joints.append(f'joint="{name}_{axis}" gear="{gear}"')
            hinges += f'<joint name="{name}_{axis}" axis="{sign * x:.4f} {y:.4f} {sign * z:.4f}" range="{low} {high}"/>'
        end = _place(way, genes["length"] + 0.05, sign)
        return f'<body pos="{start}">{hinges}<geom fromto="{_place(way, 0.05, sign)} {end}"/>{below}</body>'

    def grow(depth: int) -> dict:
        around, down = math.radians(rng.choice(range(0, 181, 45))), math.radians(rng.choice((0, 45, 90)[depth > 0 :]))
        ranges = [(-30, 30), (-45, 45), (-60, 30), (-30, 60), (0, 60), (-60, 0), (-45, 0), (0, 45), (0, 90)]
        return {
            "way": (math.cos(around) * math.cos(down), math.sin(around) * math.cos(down), -math.sin(down)),
            "length": rng.choice((0.2, 0.3, 0.4)),
            "hinges": [
                (axis, rng.choice(ranges), rng.choice((150, 200, 250, 300)))
                for axis in rng.choice(((0,), (1,), (0, 1)))
            ],
            "child": grow(depth + 1) if rng.random() < (0.8, 0.3, 0)[depth] else None,
        }

    def chain(name: str, start: str, genes: dict, sign: int) -> str:
        tip = _place(genes["way"], genes["length"] + 0.1, sign)
        below = chain(name + "i", tip, genes["child"], sign) if genes["child"] else ""
        return limb(name, start, genes["way"], sign, genes, below)

    limbs = ""
    for nth, around in enumerate(rng.sample((45, 90, 135), 2)):
        genes, down = grow(0), math.radians(rng.choice((0, 0, 45)))
        level = math.cos(down)
        genes["way"] = (math.cos(math.radians(around)) * level, math.sin(math.radians(around)) * level, -math.sin(down))
        limbs += "".join(chain(f"{'lr'[s < 0]}{nth}", _place(genes["way"], 0.1, s), genes, s) for s in (1, -1))
    root = f'<body pos="0 0 1.5"><freejoint/><geom type="sphere" size="0.1"/>{limbs}</body>'
    defaults = f"""<joint armature="1" damping="1" stiffness="1"/><motor ctrlrange="-1 1"/>
    <geom type="capsule" size="0.05" density="{rng.randrange(500, 1001, 100)}" friction="0.7 0.1 0.1"/>"""
    motors = "".join(f"<motor {joint}/>" for joint in joints)
    return _model('timestep="0.005"', defaults, root, []).replace("<actuator>", "<actuator>" + motors)


def _cross(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3))


def _place(way: tuple[float, ...], length: float, sign: int) -> str:
    return f"{way[0] * length:.4f} {sign * way[1] * length:.4f} {way[2] * length:.4f}"


def tangle(rng: Genes) -> str:
    """Planar: a random tree of rods, as the first generations of a search over structure make them."""
    joints: list[str] = []

    def rods(depth: int, towards: float) -> tuple[str, str]:
        angle, length = towards + rng.uniform(-1, 1), _spread(rng, 0.4, 0.6, 1.6)
        end = f"{length * math.sin(angle):.3f} 0 {-length * math.cos(angle):.3f}"
        text = f'<geom fromto="0 0 0 {end}" size="{_spread(rng, 0.05, 0.7, 1.4):.3f}"/>'
        for _ in range(rng.choice(((2, 2, 3), (0, 1, 1), (0, 0, 1), (0,))[depth])):
            joints.append(name := f"rod{len(joints)}")
            text += (
                f'<body pos="{end}"><joint name="{name}" axis="0 1 0" range="-60 60"/>{rods(depth + 1, 0)[0]}</body>'
            )
        return text, end

    free = 'armature="0" damping="0"'
    root = f"""<body pos="0 0 2.5"><joint type="slide" axis="1 0 0" {free}/><joint type="slide" axis="0 0 1" {free}/>
    <joint axis="0 1 0" {free}/>{rods(0, 0)[0]}</body>"""
    defaults = f"""<joint armature="1" damping="1"/><geom type="capsule" conaffinity="0"/>
    <motor ctrlrange="-1 1" gear="{_spread(rng, 100, 0.6, 1.7):.0f}"/>"""
    return _model('timestep="0.002" integrator="RK4"', defaults, root, joints)


FAMILIES = {"runner": runner, "crawler": crawler, "ant": ant, "unimal": unimal, "tangle": tangle}


def body(family: str, number: int) -> str:
    genes = Genes(f"{family}{number // 1000 * 1000 + number % LITTERS}")
    genes.own = random.Random(f"{family}{number}") if number >= LITTERS else None
    return FAMILIES[family](genes)
