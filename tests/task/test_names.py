"""A robot is the same robot in whatever order its file lists its parts."""

import numpy as np
import pytest

from sweeprun.task.make import runtime_of
from tests.support import ROBOTS, stock_xml
from tests.task.bodies import BIPED, DOG, LOCOMOTION, MUSCLED, ON_A_TENDON, drone, reordered

STRIDER = (ROBOTS / "strider2.xml").read_text()
# Only its driven joint has a name. Its two tails are alike but for where they are, and each has two joints.
TAIL = '<body pos="-0.1 {} 0"><joint axis="0 0 1"/><joint axis="0 1 0"/><geom size="0.02" pos="-0.05 0 0"/></body>'
NAMELESS = f"""<mujoco><default><joint range="-30 30" damping="0.1" armature="0.01"/></default><worldbody>
<geom type="plane" size="0 0 1"/><body pos="0 0 0.05"><freejoint/><geom type="box" size="0.1 0.1 0.05"/>
{TAIL.format(0.05)}{TAIL.format(-0.05)}<body pos="0.1 0 0"><joint name="neck" axis="0 1 0"/><geom size="0.03"/></body>
</body></worldbody><actuator><motor joint="neck" ctrlrange="-1 1"/></actuator></mujoco>"""
CASES = {
    "dog": (DOG, "march"),
    "biped": (BIPED, "march"),
    "planar": (STRIDER, "march"),
    "track": (NAMELESS, "track"),
    "reach": (drone(), "reach"),
    "muscles": (MUSCLED, "walk"),
    "tendon": (ON_A_TENDON, LOCOMOTION),
    "default": (NAMELESS, LOCOMOTION),
    "ant": (stock_xml("Ant-v5").read_text(), "Ant-v5"),
    "humanoid": (stock_xml("Humanoid-v5").read_text(), "Humanoid-v5"),
}


@pytest.mark.parametrize("case", CASES)
def test_by_name_a_reordered_robot_sees_the_same_and_is_paid_the_same(make, case):
    xml, task = CASES[case]
    runs = []
    for text in (xml, reordered(xml)):
        env = make(text, task, reset_noise_scale=0)
        columns = runtime_of(task).columns(env.unwrapped)
        assert len({*columns.observation}) == env.observation_space.shape[0]
        assert len({*columns.action}) == env.action_space.shape[0]
        env.reset(seed=0)
        random, paid = np.random.default_rng(0), 0.0
        for _ in range(4):
            action = {name: random.uniform(-0.3, 0.3) for name in sorted(columns.action)}
            seen, reward, *_ = env.step(np.float32([action[name] for name in columns.action]))
            paid += reward
        runs.append({"paid": paid, **dict(zip(columns.observation, seen, strict=True))})
    assert runs[1] == pytest.approx(runs[0], rel=1e-3, abs=1e-4)


def test_parts_without_names_keep_theirs_when_the_robot_grows(make):
    longer = NAMELESS.replace('pos="-0.05 0 0"', 'pos="-0.09 0 0"').replace('pos="-0.1 ', 'pos="-0.12 ')
    short, long = (runtime_of("walk").columns(make(xml).unwrapped) for xml in (NAMELESS, longer))
    assert short == long


def test_an_action_is_named_after_its_joint_whatever_drives_that(make):
    servo = NAMELESS.replace('<motor joint="neck"', '<position name="other" joint="neck"')
    assert runtime_of("walk").columns(make(servo).unwrapped).action == ["neck"]
