"""Faults that real files bring out, on Locomotion-v0 unless another is named."""

import re

import numpy as np
import pytest

import sweeprun
from sweeprun.robot.discover import expand
from sweeprun.store.findings import GAIT_METRICS
from tests.support import TINY, WORM
from tests.task.bodies import (
    DOG,
    FEET_ONLY_DOG,
    FLOOR,
    LOCOMOTION,
    MUSCLED,
    PROP,
    SPECK,
    TORQUE_DOG,
    cart,
    drone,
    towing,
)

short = {"ids": lambda value: "xml" if str(value).startswith("<") else None}


def test_a_site_actuator_belongs_to_its_sites_body_and_not_to_a_prop(check):
    for xml in (drone(), drone(PROP)):
        findings = check(xml, LOCOMOTION)
        assert (findings.reason, findings.mass, findings.warnings) == (None, pytest.approx(0.8), [])


@pytest.mark.parametrize(
    ("link", "trailer"),
    [
        ("", 0),
        ('<equality><weld body1="cart" body2="trailer"/></equality>', 2),
        ('<equality><connect body1="trailer" body2="cart" anchor="0.2 0 0"/></equality>', 2),
        ('<equality><weld body1="cart" body2="trailer" active="false"/></equality>', 0),
        ('<equality><weld body1="trailer"/></equality>', 0),
        (
            '<deformable><flex dim="1" body="cart trailer" vertex="0 0 0 0 0 0" element="0 1" radius="0.001">'
            '<edge stiffness="50"/></flex></deformable>',
            2,
        ),
    ],
)
def test_trees_that_are_joined_are_one_robot(check, link, trailer):
    assert check(towing(link), LOCOMOTION).mass == pytest.approx(4.2 + trailer)


@pytest.mark.parametrize(
    ("xml", "words", "controls"),
    [
        (DOG.replace(' inheritrange="1"', ""), "the joint's range", (-0.7, 0.7)),
        (DOG.replace('inheritrange="1"', 'gear="2"'), "the joint's range", (-1.4, 1.4)),
        (MUSCLED, "0 to 1", (0, 1)),
        (TORQUE_DOG.replace("ctrlrange", "forcerange"), "the force range", (-18, 18)),
        (
            WORM.replace(' ctrlrange="-1 1"', "").replace("damping", 'actuatorfrcrange="-4 4" damping'),
            "force",
            (-0.5, 0.5),
        ),
    ],
    **short,
)
def test_a_missing_ctrlrange_is_worked_out_and_said(check, make, xml, words, controls):
    findings, env, reached = check(xml, LOCOMOTION), make(xml, LOCOMOTION), []
    assert findings.reason is None and words in findings.warnings[0]
    env.reset(seed=0)
    for action in (-1, 1):
        env.step(np.full(env.action_space.shape, action))
        reached.append(env.unwrapped.data.ctrl[0])
    assert reached == pytest.approx(controls)


def test_gymnasiums_envs_get_the_same_ranges(make):
    assert make(MUSCLED, "HalfCheetah-v5").action_space.high.tolist() == [1, 1]


@pytest.mark.parametrize("env", [LOCOMOTION, "walk"])
def test_a_spare_motor_is_held_at_zero_and_its_tree_is_no_part_of_the_robot(check, make, env):
    spare = '<body pos="0 0 5"><joint name="spare"/><geom size="0.1"/></body></worldbody>'
    xml = cart().replace("</worldbody>", spare).replace("</actuator>", '<motor joint="spare"/></actuator>')
    findings, made = check(xml, env), make(xml, env)
    assert (findings.flags, findings.mass) == (["unused_control"], pytest.approx(4.2))
    made.reset(seed=0)
    made.step(np.ones(5))
    assert made.unwrapped.data.ctrl.tolist() == [25] * 4 + [0]


@pytest.mark.parametrize(
    ("xml", "flag", "warning"),
    [
        (DOG, "bad_start", "0.4 rad outside its limits. Leave out --env: march starts at its key 'home'"),
        (DOG.replace('pos="0 0 0.43"', ""), "bad_start", "inside the floor.* its key 'home'"),
        (SPECK, "bad_start", "reset noise .* leave out --env"),
        (DOG.replace('inheritrange="1"', 'ctrlrange="-150 140"'), "suspect_range", "looks like degrees"),
        (WORM.replace("<option", '<option><flag sleep="enable"/></option><option'), "inexact_resume", "sleep"),
        (
            WORM.replace("<option", '<option integrator="discrete"').replace(
                "</worldbody>",
                '<flexcomp name="rag" type="grid" dim="2" count="2 2 1" spacing=".2 .2 .2" pos="2 0 .05" radius=".01">'
                '<contact ipc="true"/><edge equality="true"/></flexcomp></worldbody>',
            ),
            "inexact_resume",
            "IPC",
        ),
    ],
    **short,
)
def test_the_checks_flag_it(check, xml, flag, warning):
    findings = check(xml, LOCOMOTION)
    assert findings.reason is None and flag in findings.flags
    assert re.search(warning, " ".join(findings.warnings))


def test_being_pushed_out_of_the_floor_is_not_called_an_exploit(check):
    assert check(DOG.replace('pos="0 0 0.43"', ""), LOCOMOTION).flags == ["bad_start"]


@pytest.mark.parametrize("xml", [DOG, DOG.replace('pos="0 0 0.43"', ""), SPECK, drone(), MUSCLED], **short)
def test_walk_has_nothing_to_flag(check, xml):
    findings = check(xml)
    assert (findings.reason, findings.flags) == (None, [])


@pytest.mark.parametrize(
    ("xml", "action", "flags"),
    [
        (cart(), 1, []),
        (TORQUE_DOG, 0, ["fell"]),
        (FEET_ONLY_DOG, 0, ["under_floor"]),
        (cart('<geom type="box" size="2 2 0.1" pos="0 0 -0.1"/>'), 1, ["left_ground"]),
    ],
    **short,
)
def test_an_evaluation_spent_in_a_bad_posture_is_flagged(player, xml, action, flags):
    playing = player(xml, LOCOMOTION)
    episodes = [playing.play(lambda _: np.full(playing.env.action_space.shape, action))]
    cautions = playing.posture_cautions(episodes)
    assert [caution.flag for caution in cautions] == flags
    assert all("Leave out --env: march" in caution.text for caution in cautions)
    assert (playing.metrics(episodes)["upright"] < 0.2) == bool(flags)


def test_a_record_carries_flags_and_metrics(tmp_path):
    fallen, sound = sweeprun.launch(
        [TORQUE_DOG, cart()], out=tmp_path, steps=128, env=TINY["env"], ppo=TINY["ppo"], eval_episodes=1
    )
    assert {"bad_start", "fell"} <= set(fallen.flags) and "fell" not in sound.flags
    expected = {"mass": 4.2, "length": 0.46, "distance": sound.distance, "upright": 1, "falls": 0}
    assert {name: sound.metrics[name] for name in expected} == pytest.approx(expected)
    others = {"volume", "energy", "cost_of_transport", "x_position", "x_position_mean", *GAIT_METRICS}
    assert sound.metrics.keys() - expected == {*others, "peak_torque", "rms_torque", "saturation"}
    assert [record.to_dict() for record in sweeprun.read_results(tmp_path)] == [fallen.to_dict(), sound.to_dict()]


@pytest.mark.in_process
def test_a_scene_stands_for_the_robot_that_it_includes(cli):
    (cli.folder / "pup.xml").write_text(WORM.replace('<geom type="plane" size="0 0 1"/>', ""))
    (cli.folder / "yard.xml").write_text(f'<mujoco><include file="pup.xml"/><worldbody>{FLOOR}</worldbody></mujoco>')
    (cli.folder / "whole.xml").write_text(WORM)
    (cli.folder / "whole_with_ball.xml").write_text(
        f'<mujoco><include file="whole.xml"/><worldbody>{PROP}</worldbody></mujoco>'
    )
    assert [path.rpartition("/")[2] for path in expand(str(cli.folder))] == [
        "whole.xml",
        "whole_with_ball.xml",
        "yard.xml",
    ]
    (alone,) = cli.json("check", "pup.xml", "--env", LOCOMOTION)
    assert "yard.xml, which includes it" in alone["warnings"][0] and alone["flags"] == ["no_floor"]


def test_a_robot_whose_floor_is_in_an_include_is_whole(tmp_path):
    (tmp_path / "floor.xml").write_text(f"<mujoco><worldbody><body>{FLOOR}</body></worldbody></mujoco>")
    bare = WORM.replace('<geom type="plane" size="0 0 1"/>', "")
    (tmp_path / "a.xml").write_text(bare.replace("<worldbody>", '<include file="floor.xml"/><worldbody>'))
    (tmp_path / "b.xml").write_text('<mujoco><include file="a.xml"/><worldbody><geom size="1"/></worldbody></mujoco>')
    assert expand(str(tmp_path)) == [str(tmp_path / name) for name in ("a.xml", "b.xml")]


@pytest.mark.parametrize("env", [LOCOMOTION, "walk"])
def test_ground_that_is_a_signed_distance_field_is_no_fall(player, env):
    corners = " ".join(f"{x} {y} {z}" for x in (-2, 2) for y in (-2, 2) for z in (-0.5, 0))
    xml = cart('<geom type="sdf" mesh="slab"/>').replace(
        "<worldbody>", f'<asset><mesh name="slab" vertex="{corners}"/></asset><worldbody>'
    )
    assert player(xml, env).play(lambda _: np.zeros(4), 3).postures == {"upright": 3}


@pytest.mark.in_process
def test_a_stray_end_tag_is_dropped_with_a_notice(cli):
    (cli.folder / "worm.xml").write_text(WORM + "</mujoco>\n</worldbody>")
    (checked,) = cli.json("check", "worm.xml")
    assert checked["status"] == "ok" and "Dropped an end tag" in checked["warnings"][0]
