import pytest

from sweeprun.robot.origins import in_users_terms, placeholder
from tests.robot.robot_files import BALL, MESH_BODY, fragment, mjcf, reason_for, write

FAULTS = [
    ('<geom size="1" pos="0.13/2 0 0.1"/>', '<geom pos="0.13/2 0 0.1">: bad format'),
    ('<geom size="1" colour="red"/>', '<geom colour="red">: unrecognized attribute'),
    ('<geom size="1"/><geom type="blob" size="1"/>', '<geom type="blob">: invalid keyword'),
    ('<geom name="toe" size="0"/>', '<geom name="toe" size="0">: size 0 must be positive'),
    ('<geom size="1" material="steel"/>', """<geom material="steel">: material 'steel' not found"""),
    ('<body name="ghost"><joint/></body>', '<body name="ghost">: mass and inertia'),
    ('<geom size="1" size="2"/>', "<geom"),
    ("<limb/>", "<limb>: unrecognized element"),
]


@pytest.fixture(autouse=True)
def work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("fault", "expected"), FAULTS)
def test_a_fault_is_quoted_with_its_line(tmp_path, fault, expected):
    write(tmp_path, {"my.xml": mjcf(f"{BALL}\n{fault}")})
    assert reason_for("my.xml").startswith(f"my.xml, line 5: {expected}")


@pytest.mark.parametrize(("fault", "expected"), FAULTS)
def test_a_fault_in_an_include_is_found_there(tmp_path, fault, expected):
    write(tmp_path, {"a/my.xml": mjcf('<include file="../leg.xml"/>'), "leg.xml": fragment(f"{BALL}\n{fault}")})
    assert reason_for("a/my.xml").startswith(f"leg.xml, line 3: {expected}")


@pytest.mark.parametrize(("fault", "expected"), FAULTS[:4])
def test_a_fault_in_an_attached_model_is_found_there(tmp_path, fault, expected):
    main = mjcf('<attach model="m" body="b" prefix="p"/>', '<asset><model name="m" file="arm.xml"/></asset>')
    write(tmp_path, {"my.xml": main, "arm.xml": mjcf(f'<body name="b">\n\n{fault}</body>')})
    assert reason_for("my.xml").startswith(f"arm.xml, line 6: {expected}")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_lines_survive_reencoding_and_the_upgrade(tmp_path, line_end):
    world = '<body pos="0 0\n1"\neuler="0 0 90"><geom size="1"\nrgba="rouge"/></body>'
    text = mjcf(world, '<compiler\ncoordinate="global"/>').replace("\n", line_end)
    write(tmp_path, {"my.xml": text.encode("utf-16")})
    assert reason_for("my.xml").startswith('my.xml, line 8: <geom rgba="rouge">')


@pytest.mark.parametrize("file", ["part.stl", "part.obj"])
def test_a_corrupt_asset_is_traced_to_its_element(tmp_path, file):
    write(tmp_path, {"my.xml": mjcf(MESH_BODY, f'<asset><mesh file="{file}"/></asset>'), file: "junk"})
    assert reason_for("my.xml").startswith(f'my.xml, line 2: <mesh file="{file}">')


def test_only_placeholders_are_put_in_the_users_terms():
    origins = {"robot.xml": r"a\1.xml", "robot.xml.inc": "b.xml"}
    reason = f"robot.xml {placeholder('robot.xml.inc')} {placeholder('robot.xml')}"
    assert in_users_terms(reason, origins) == r"robot.xml b.xml a\1.xml"
