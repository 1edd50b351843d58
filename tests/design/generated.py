"""Seeded robots that use many of the ways in which MJCF gives a length."""

import mujoco
import numpy as np

from sweeprun import compat

KEEPS_RATIOS = compat.saves_as_written(mujoco.MjSpec())  # MuJoCo 3 saves a damping ratio as a damping
BAR = " ".join(f"{x} {y} {z}" for x in (-0.01, 0.01) for y in (-0.015, 0.015) for z in (-0.1, 0.1))


def text(numbers):
    return " ".join(f"{number:.12g}" for number in np.ravel(numbers))


def _shape(rng, end):
    middle, half = f'pos="{text(end / 2)}" zaxis="{text(end)}"', np.linalg.norm(end) / 2
    shape = rng.choice(
        [
            f'<geom type="capsule" size="0.015" fromto="0 0 0 {text(end)}"/>',
            f'<geom type="cylinder" size="0.015 {half}" {middle}/>',
            f'<geom type="box" size="0.01 0.02 {half}" {middle}/>',
            f'<frame {middle}><geom type="ellipsoid" size="0.01 0.02 {half}"/></frame>',
            f'<geom type="mesh" mesh="bar" {middle}/>',
        ]
    )
    return f"<body>{shape}</body>" if rng.random() < 0.3 else shape


def _end(rng):
    angle = rng.uniform(-0.8, 0.8)
    return 0.2 * np.array([np.sin(angle), 0, -np.cos(angle)])


def _leg(rng, leg, x, y):
    knee, toe = _end(rng), _end(rng)
    spring = rng.choice(['stiffness="2" damping="0.1"', 'springdamper="0.1 0.8"'][: 1 + KEEPS_RATIOS])
    return f"""<body name="thigh{leg}" pos="{x} {y} 0" euler="0 {rng.uniform(-20, 20)} 0">
      <joint name="hip{leg}" axis="0 1 0" range="-60 60" damping="0.2"/><geom size="0.01" pos="{text(knee / 2)}"/>
      {_shape(rng, knee)}<site name="upper{leg}" pos="{text(knee / 2 + (0.04, 0, 0))}"/>
      <body name="shin{leg}" pos="{text(knee)}">
        <frame pos="0 0.01 0"><joint name="knee{leg}" pos="0 -0.01 0" axis="0 1 0" range="-40 40" {spring}/></frame>
        {_shape(rng, toe)}<site name="lower{leg}" pos="{text(toe / 2 + (0.04, 0, 0))}" euler="0 30 0"/>
        <body pos="0.02 0 0"><site/></body><body pos="{text(toe)}"><geom size="0.012" margin="0.001"/></body>
      </body></body>"""


def generated(seed):
    """Two to four legs, with a muscle or a spring across each knee, and a tail on a slide that follows a hip."""
    rng = np.random.default_rng(seed)
    legs = range(rng.integers(2, 5))
    hips = [(0.25, 0.05), (-0.25, -0.05), (0.25, -0.05), (-0.25, 0.05)]
    servo = rng.choice(['kv="0.5" forcerange="-9 9"', 'kv="0.2"', 'dampratio="0.7"'][: 2 + KEEPS_RATIOS])
    tendons = (
        f'<spatial name="cord{leg}" stiffness="50" damping="1" springlength="0.19" range="0 0.4">'
        f'<site site="upper{leg}"/><site site="lower{leg}"/></spatial>'
        for leg in legs
    )
    knees = ('<muscle tendon="cord{}" force="80" lengthrange="0.14 0.25"/>', '<motor joint="knee{}" gear="4"/>')
    actuators = (f'<position joint="hip{leg}" kp="20" {servo}/>{rng.choice(knees).format(leg)}' for leg in legs)
    return f"""<mujoco><default><joint armature="0.01"/><motor ctrlrange="-1 1"/></default>
    <asset><mesh name="bar" vertex="{BAR}"/></asset><worldbody><geom type="plane" size="0 0 1"/>
    <body name="trunk" pos="0 0 0.6"><freejoint/><geom type="box" size="0.25 0.05 0.03"/><camera pos="0.3 0 0.1"/>
      {"".join(_leg(rng, leg, *hips[leg]) for leg in legs)}
      <body name="tail" pos="-0.3 0 0"><geom size="0.03"/>
        <joint name="tail" type="slide" axis="1 0 0" range="-0.1 0.1" ref="0.01" springref="-0.05" stiffness="30"/>
      </body></body></worldbody>
    <tendon>{"".join(tendons)}</tendon>
    <equality><joint joint1="tail" joint2="hip0" polycoef="0.01 0.05 0.02 0 0"/></equality>
    <actuator><position joint="tail" kp="90" ctrlrange="-0.1 0.1"/>{"".join(actuators)}</actuator>
    <keyframe><key qpos="0 0 0.5 1 0 0 0 {text(rng.uniform(-0.5, 0.5, 2 * len(legs)))} 0.08"
      ctrl="0.08 {text(rng.uniform(0, 0.5, 2 * len(legs)))}"/></keyframe></mujoco>"""
