"""Small robots, each with one habit of real files."""

import xml.etree.ElementTree as ET

import mujoco

from tests.support import ROBOTS, WORM

LOCOMOTION = "sweeprun/Locomotion-v0"
DOG, BIPED = ((ROBOTS / f"{name}.xml").read_text() for name in ("dog", "biped"))
FLOOR = '<geom name="floor" type="plane" size="0 0 1" conaffinity="1" rgba="0.8 0.8 0.8 1"/>'
SERVO = '<position kp="40" forcerange="-18 18" inheritrange="1"/>'
TORQUE_DOG = DOG.replace(SERVO, '<motor ctrlrange="-18 18"/>').replace("<position ", "<motor ")
# As in files made for fast simulators: a fallen trunk hangs under the floor.
FEET_ONLY_DOG = TORQUE_DOG.replace('type="capsule" conaffinity="0"', 'type="capsule" contype="0" conaffinity="0"')
FEET_ONLY_DOG = FEET_ONLY_DOG.replace('<geom type="sphere"', '<geom contype="1" type="sphere"')
PROP = '<body name="prop" pos="0 3 0.2"><freejoint/><geom type="sphere" size="0.2" mass="9"/></body>'


def cart(ground='<geom type="plane" size="0 0 1"/>', yaw=0, drive='<velocity kv="0.4" ctrlrange="-25 25"/>'):
    wheel = '<body pos="{} {} 0"><joint name="{}" axis="0 1 0" armature="0.003"/><geom size="0.07" mass="0.3"/></body>'
    places = [(0.12, 0.16), (0.12, -0.16), (-0.12, 0.16), (-0.12, -0.16)]
    wheels = "".join(wheel.format(x, y, f"wheel{index}") for index, (x, y) in enumerate(places))
    motors = "".join(drive.replace(" ", f' joint="wheel{index}" ', 1) for index in range(4))
    return f"""<mujoco><option timestep="0.01" integrator="implicitfast" cone="elliptic"/><worldbody>{ground}
    <body name="cart" pos="0 0 0.07" euler="0 0 {yaw}"><freejoint/><geom type="box" size="0.16 0.08 0.02" mass="3"/>
    {wheels}</body></worldbody><actuator>{motors}</actuator></mujoco>"""


def drone(props=""):
    corners = [(0.15, 0.15), (0.15, -0.15), (-0.15, 0.15), (-0.15, -0.15)]
    sites = "".join(f'<site name="rotor{index}" pos="{x} {y} 0"/>' for index, (x, y) in enumerate(corners))
    rotors = "".join(f'<motor site="rotor{index}" gear="0 0 1 0 0 0" ctrlrange="0 6"/>' for index in range(4))
    return f"""<mujoco><option timestep="0.01"/><worldbody><geom type="plane" size="0 0 1"/>{props}
    <body pos="0 0 0.5"><freejoint/><geom type="box" size="0.15 0.15 0.03" mass="0.8"/>{sites}</body>
    </worldbody><actuator>{rotors}</actuator></mujoco>"""


def towing(link):
    """A cart with a 2 kg trailer that is a tree of its own."""
    trailer = '<body name="trailer" pos="-0.5 0 0.05"><freejoint/><geom size="0.05" mass="2"/></body></worldbody>'
    return cart().replace("</worldbody>", trailer + link)


MUSCLED = WORM.replace(
    '<motor joint="waist" gear="8" ctrlrange="-1 1"/>',
    '<muscle joint="waist" force="6" lengthrange="-1.4 1.4"/>'
    '<muscle joint="waist" gear="-1" force="6" lengthrange="-1.4 1.4"/>',
)
ON_A_TENDON = WORM.replace(
    "<actuator>", '<tendon><fixed name="t"><joint joint="waist" coef="0.1"/></fixed></tendon><actuator>'
)
ON_A_TENDON = ON_A_TENDON.replace('<motor joint="waist" gear="8"', '<motor tendon="t" gear="80"')
SPECK = """<mujoco><option timestep="0.001"/><worldbody><geom type="plane" size="0 0 1"/>
<body pos="0 0 0.001"><freejoint/><geom type="box" size="0.002 0.002 0.001"/>
<body pos="0.003 0 0"><joint name="tail" axis="0 1 0" range="-40 40" damping="1e-8" armature="1e-10"/>
<geom type="box" pos="0.002 0 0" size="0.002 0.002 0.001"/></body></body></worldbody>
<actuator><motor joint="tail" gear="5e-7" ctrlrange="-1 1"/></actuator></mujoco>"""


def reordered(xml):
    """With its actuators, and each body's children, the other way round."""
    root, before = ET.fromstring(xml), mujoco.MjModel.from_xml_string(xml)
    for parent in [*root.iter("body"), *root.iter("actuator")]:
        for child in reversed([each for each in parent if parent.tag == "actuator" or each.tag == "body"]):
            parent.remove(child)
            parent.append(child)
    after = mujoco.MjModel.from_xml_string(ET.tostring(root, "unicode"))
    for key in root.iter("key"):
        old = before.key(key.get("name")).qpos
        new = old.copy()
        for joint in filter(lambda joint: joint.name, map(before.joint, range(before.njnt))):
            new[after.joint(joint.name).qposadr] = old[joint.qposadr]
        key.set("qpos", " ".join(map(str, new)))
    return ET.tostring(root, "unicode")
