import math

import mujoco
import numpy as np
import pytest

from sweeprun.task.make import make_env, runtime_of
from sweeprun.task.model.body import Body
from sweeprun.task.model.measures import volume_of
from sweeprun.task.registry import find_task

# 2 kg on a rail, pushed by 6 N: in 4 s it goes 24 m, which takes 144 J.
SLED = """<mujoco><option timestep="0.001"/><worldbody><geom type="plane" size="0 0 1"/>
<body pos="0 0 0.2"><joint name="rail" type="slide" axis="1 0 0"/><geom type="box" size="0.5 0.1 0.1" mass="2"/></body>
</worldbody><actuator><motor joint="rail" gear="6" ctrlrange="-1 1"/></actuator></mujoco>"""
# An L of three unit cubes, whose hull would hold 3.5.
CORNERS = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
VERTICES = " ".join(f"{x} {y} {z}" for z in (0, 1) for x, y in CORNERS)
CAPS = [f"0 {i + 1} {i} 6 {i + 6} {i + 7}" for i in range(1, 5)]
WALLS = [f"{i} {(i + 1) % 6} {(i + 1) % 6 + 6} {i} {(i + 1) % 6 + 6} {i + 6}" for i in range(6)]


@pytest.mark.parametrize(
    ("geoms", "volume"),
    [
        ('<geom size="1"/>', 4 / 3 * math.pi),
        ('<geom type="capsule" fromto="0 0 0 0 3 0" size="1"/>', 13 / 3 * math.pi),
        ('<geom type="cylinder" size="2 0.5"/>', 4 * math.pi),
        ('<geom type="ellipsoid" size="1 2 3"/>', 8 * math.pi),
        ('<geom type="mesh" mesh="ell"/>', 3 * 2 * 0.5 * 3),
        ('<geom type="mesh" mesh="tip"/>', 1 / 6),
        ('<geom type="box" size="1 2 3"/><geom size="9" contype="0" conaffinity="0"/>', 48),
        ('<geom type="box" size="1 1 1"/><body><geom type="box" size="1 1 2" contype="0" conaffinity="0"/></body>', 24),
    ],
)
def test_volumes_are_those_worked_out_by_hand(geoms, volume):
    xml = f"""<mujoco><asset><mesh name="ell" scale="2 0.5 3" vertex="{VERTICES}" face="{" ".join(CAPS + WALLS)}"/>
    <mesh name="tip" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset><worldbody><geom size="5"/>
    <body><freejoint/><geom size="7"/></body><body><joint name="j"/>{geoms}</body></worldbody>
    <actuator><motor joint="j"/></actuator></mujoco>"""
    assert volume_of(Body(mujoco.MjModel.from_xml_string(xml))) == pytest.approx(volume, rel=1e-5)


@pytest.mark.parametrize(("env", "error"), [("walk", 0.002), ("sweeprun/Locomotion-v0", 0.03)])
def test_energy_and_cost_of_transport_are_those_worked_out_by_hand(tmp_path, env, error):
    (tmp_path / "sled.xml").write_text(SLED)
    task, kwargs = find_task(env), {"episode_seconds": 4, "reset_noise_scale": 0}
    player = runtime_of(task.id).player(make_env(task.id, tmp_path / "sled.xml", kwargs))
    metrics = player.metrics([player.play(lambda _: np.ones(1, np.float32)) for _ in range(5)])
    expected = {"distance": 24, "energy": 144, "cost_of_transport": 6 / (2 * 9.81), "upright": 1, "falls": 0}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=error)
    if task.keeps_info:
        assert metrics["x_position"] == pytest.approx(24, rel=0.01)
        assert metrics["x_position_mean"] == pytest.approx(8, rel=0.03)
