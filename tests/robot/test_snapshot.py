import os
import re
import shutil
import subprocess
import sys
import time

import mujoco
import pytest

from sweeprun.robot import content, limits
from sweeprun.robot.snapshot import take_snapshot
from sweeprun.robot.source import Robot
from tests.robot.robot_files import (
    BALL,
    MESH_BODY,
    assert_same_model,
    compile_snapshot,
    fragment,
    mjcf,
    model_of,
    png,
    reason_for,
    snapshot_of,
    tetrahedron,
    write,
)


def mesh(file):
    return f'<asset><mesh file="{file}"/></asset>'


def include(file):
    return f'<include file="{file}"/>'


def attaching(file, head=""):
    asset = f'<asset><model name="arm" file="{file}"/></asset>'
    return mjcf('<attach model="arm" body="part" prefix="arm-"/>', head + asset)


FACES = ["right", "left", "up", "down", "front", "back"]
CUBE = " ".join(f'file{face}="{face}.png"' for face in FACES)
# Layouts that need no edits. A mesh of edge 2 is a decoy that MuJoCo does not choose.
RELATIVE_TREES = {
    "nested includes above the robot": {
        "a/b/r.xml": mjcf(head=include("../../lib/one.xml")),
        "lib/one.xml": fragment(include("two.xml")),
        "lib/two.xml": fragment('<option timestep="0.007"/>'),
    },
    "meshdir above the robot": {
        "a/r.xml": mjcf(MESH_BODY, '<compiler meshdir="../meshes" assetdir="x"/>' + mesh("part.obj")),
        "meshes/part.obj": tetrahedron(),
        "a/x/part.obj": tetrahedron(2),
    },
    "mesh beside its include": {
        "r.xml": mjcf(MESH_BODY, include("sub/assets.xml")),
        "sub/assets.xml": fragment(mesh("part.obj")),
        "sub/part.obj": tetrahedron(),
    },
    "the main folder comes first": {
        "r.xml": mjcf(MESH_BODY, include("sub/assets.xml")),
        "sub/assets.xml": fragment(mesh("part.obj")),
        "part.obj": tetrahedron(),
        "sub/part.obj": tetrahedron(2),
    },
    "strippath": {
        "r.xml": mjcf(MESH_BODY, '<compiler strippath="true" assetdir="m"/>' + mesh(r"C:\cad\part.obj")),
        "m/part.obj": tetrahedron(),
    },
    "backslashes and escapes": {
        "r.xml": mjcf(MESH_BODY, mesh(r"a&amp;b\part.obj")),
        "a&b/part.obj": tetrahedron(),
    },
    "textures and a height field": {
        "r.xml": mjcf(
            head=f'<compiler texturedir="t"/><asset><texture name="c" type="cube" {CUBE}/>'
            '<texture type="2d" file="up.png"/><hfield file="ground.png" size="1 1 1 1"/></asset>'
        ),
        "ground.png": png(9),
        **{f"t/{face}.png": png(shade) for shade, face in enumerate(FACES)},
    },
    "flexcomp": {
        "r.xml": mjcf('<flexcomp name="f" type="mesh" dim="2" file="m/f.obj"><edge equality="true"/></flexcomp>'),
        "m/f.obj": tetrahedron(),
    },
    "attached model with its own meshdir": {
        "a/r.xml": attaching("../arm/arm.xml", '<compiler meshdir="elsewhere"/>'),
        "arm/arm.xml": mjcf(MESH_BODY, '<compiler meshdir="m"/>' + include("assets.xml")),
        "arm/assets.xml": fragment(mesh("part.obj")),
        "arm/m/part.obj": tetrahedron(),
    },
    "a discarded mesh that is missing": {"r.xml": mjcf(head='<compiler discardvisual="true"/>' + mesh("no.obj"))},
    "a reference in a comment": {"r.xml": mjcf(head=f"<!-- {include('no.xml')} -- old -->")},
}
# TOP stands for the absolute path of the tree.
AWKWARD_TREES = {
    "absolute paths": {
        "a/r.xml": mjcf(MESH_BODY, include("TOP/lib/assets.xml")),
        "lib/assets.xml": fragment('<compiler meshdir="TOP/m"/>' + mesh("part.obj")),
        "m/part.obj": tetrahedron(),
    },
    "an include called robot.xml": {
        "scene.xml": mjcf('<geom type="plane" size="1 1 1"/>', include("robot.xml")),
        "robot.xml": mjcf(MESH_BODY, '<compiler\nmeshdir="m"/>' + mesh("part.obj")),
        "m/part.obj": tetrahedron(),
    },
    "a folder named like the placeholder": {
        "a/r.xml": mjcf(head=include("x.xml") + include("../_/x.xml")),
        "a/x.xml": fragment('<option timestep="0.007"/>'),
        "_/x.xml": fragment('<option density="3"/>'),
    },
    "an absolute attached model, named in an include": {
        "r.xml": f"<mujoco>{include('sub/world.xml')}</mujoco>",
        "sub/world.xml": attaching("TOP/arm/arm.xml"),
        "arm/arm.xml": mjcf(MESH_BODY, mesh("../part.obj")),
        "part.obj": tetrahedron(),
    },
}
TREES = RELATIVE_TREES | AWKWARD_TREES


def plant(folder, name):
    files = TREES[name].items()
    return write(folder, {k: v.replace("TOP", str(folder)) if isinstance(v, str) else v for k, v in files})


@pytest.mark.parametrize("name", TREES)
def test_a_snapshot_gives_the_same_model_once_the_files_are_gone(tmp_path, name):
    path = plant(tmp_path / "tree", name)
    expected = mujoco.MjModel.from_xml_path(str(path))
    snapshot = snapshot_of(path)
    originals = {copy: (tmp_path / origin).read_bytes() for copy, origin in snapshot.origins.items()}
    shutil.rmtree(tmp_path / "tree")
    assert_same_model(compile_snapshot(snapshot), expected)
    for copy, original in originals.items():
        assert snapshot.files[copy].data.count(b"\n") == original.count(b"\n")
        assert name in AWKWARD_TREES or snapshot.files[copy].data == original


@pytest.mark.parametrize("name", TREES)
def test_the_digest_ignores_the_robots_name_and_place(tmp_path, name):
    first = plant(tmp_path / "here", name)
    second = plant(tmp_path / "some where/élse", name)
    assert snapshot_of(first).digest == snapshot_of(second.rename(second.with_name("Other.MJCF"))).digest


@pytest.mark.parametrize("edited", ["r.xml", "sub/assets.xml", "sub/part.obj"])
def test_the_digest_follows_every_file_even_when_rewritten_at_once(tmp_path, edited):
    path = plant(tmp_path, "mesh beside its include")
    before, times = snapshot_of(path).digest, (tmp_path / edited).stat()
    (tmp_path / edited).write_bytes((tmp_path / edited).read_bytes()[:-1] + b" ")
    os.utime(tmp_path / edited, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert snapshot_of(path).digest != before


def test_a_shared_asset_is_read_once(tmp_path, monkeypatch):
    reads = []
    read_file = content.read_file
    monkeypatch.setattr(content, "SETTLING_SECONDS", -1)
    monkeypatch.setattr(content, "read_file", lambda path, limit: reads.append(path) or read_file(path, limit))
    write(tmp_path, {"part.obj": tetrahedron()})
    for number in range(3):
        snapshot_of(write(tmp_path, {f"{number}.xml": mjcf(MESH_BODY, mesh("part.obj"))}))
    assert reads == [str(tmp_path / "part.obj")]


NAMED = mjcf(BALL.replace("ball", "tête"))


def declaring(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{NAMED}'


@pytest.mark.parametrize(
    "data",
    [
        NAMED.encode("utf-8-sig"),
        declaring("UTF-16").encode("utf-16"),
        NAMED.encode("utf-16-be"),
        NAMED.encode("utf-16-le"),
        NAMED.encode("utf-32"),
        declaring("ISO-8859-1").encode("latin-1"),
        declaring("ISO-8859-1").encode(),
        declaring("macintosh").encode("mac-roman"),
        NAMED.replace("\n", "\r\n").encode(),
        NAMED.replace("\n", "\r").encode(),
        f"\n\n  {declaring('UTF-8')}".encode(),
        f"<!-- licence -->\n{declaring('UTF-8')}".encode(),
        f"<!DOCTYPE mujoco>{NAMED}\0\0".encode(),
    ],
    ids=lambda data: repr(data[:45]),
)
def test_files_load_as_people_save_them(tmp_path, data):
    assert model_of(write(tmp_path, {'it\'s "ロボ".XML': data})).body(1).name == "tête"


@pytest.mark.parametrize("text", [NAMED, declaring("nonsense"), declaring("UTF-8")])
def test_a_code_page_that_is_not_declared_gives_the_same_body(tmp_path, text):
    """One accent cannot tell one code page from another, so only its own letter is in doubt."""
    body = model_of(write(tmp_path, {"r.xml": text.encode("cp1252")})).body(1)
    assert re.fullmatch(r"t\wte", body.name) and body.mass == 2


def test_a_file_name_need_not_be_utf8(tmp_path):
    path = write(tmp_path, {os.fsdecode(b"caf\xe9/r\xff.xml"): mjcf(head=include("no.xml"))})
    assert rb"caf\udce9/no.xml" in reason_for(path).encode()
    write(path.parent, {"no.xml": fragment("<option/>")})
    assert model_of(path).body_mass[1] == 2


def test_a_symlinked_robot_finds_the_files_beside_its_target(tmp_path):
    target = plant(tmp_path / "real", "nested includes above the robot")
    (tmp_path / "link.xml").symlink_to(target)
    assert snapshot_of(tmp_path / "link.xml").digest == snapshot_of(target).digest


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "r.xml: the file is empty"),
        ("\0" * 64, "r.xml: the file is empty"),
        ("\0\0\1\2\3binary", "r.xml: the file is not XML text"),
        ("\0\1\2\3binary", "r.xml: the file holds no XML element"),
        ("version https://git-lfs", "r.xml: the file holds no XML element"),
        ("<mujoco/>", "r.xml: the model is empty"),
        ("<mujoco>\n<worldbody>\n", "r.xml, line 2: <worldbody> is never closed"),
        ('<mujoco>\n<option timestep="0.0', 'r.xml, line 2: the file ends inside `<option timestep="0.0`'),
        (mjcf("<geom size=1/>"), "r.xml, line 4: `<geom size=1/>` is not well-formed"),
        (mjcf("<body>"), "r.xml, line 4: <body> is still open at the </worldbody>"),
        (fragment(BALL), "is an include fragment"),
        ("<mujoco><asset/></mujoco>", "is an include fragment"),
        ('<robot name="arm"/>', "is URDF, not an MJCF model"),
        ("<package/>", "<package> is not an MJCF model"),
        (mjcf(head=include("r.xml")), 'line 2: <include file="r.xml">: this file includes itself'),
        (attaching("r.xml"), "this file includes itself"),
        (mjcf(head=include("ok.xml") + include("./ok.xml")), "included twice"),
        (mjcf(head=include(".")), "cannot be read: it is a folder"),
        (mjcf(head=mesh("pipe")), "cannot be read: it is a pipe"),
        (mjcf(head=mesh("x" * 5000)), "cannot be read"),
        ('<!DOCTYPE m [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + mjcf(), "entities are never expanded"),
        (mjcf("<body>" * 600 + "</body>" * 600), "nested more than 490 deep"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, expected):
    os.mkfifo(tmp_path / "pipe")
    assert expected in reason_for(write(tmp_path, {"r.xml": text, "ok.xml": fragment("<option/>")}))


def test_a_path_that_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.xml")
    (tmp_path / "dangling.xml").symlink_to("gone.xml")
    (tmp_path / "loop.xml").symlink_to("loop.xml")
    with (tmp_path / "huge.xml").open("wb") as file:
        file.truncate(limits.MAX_XML_BYTES + 1)
    assert "pipe" in reason_for(tmp_path / "pipe.xml")
    assert "symlink to a file that does not exist" in reason_for(tmp_path / "dangling.xml")
    assert "cannot be read" in reason_for(tmp_path / "loop.xml")
    assert "limit of 32 MiB" in reason_for(tmp_path / "huge.xml")
    assert "no such file" in reason_for(tmp_path / "gone.xml")
    assert "it is a folder" in reason_for(tmp_path)
    assert "no file can have such a name" in reason_for("a\0.xml")


def test_a_missing_asset_is_named_with_where_it_was_looked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant(tmp_path, "mesh beside its include")
    (tmp_path / "sub/part.obj").unlink()
    assert reason_for("r.xml").startswith(
        'sub/assets.xml, line 2: <mesh file="part.obj">: the file is missing; '
        f"looked for {tmp_path}/part.obj and {tmp_path}/sub/part.obj."
    )


def test_runaway_references_are_refused(tmp_path, monkeypatch):
    chain = {f"{n}.xml": f"<mujoco>{include(f'{n + 1}.xml')}</mujoco>" for n in range(60)}
    assert "50 levels of includes" in reason_for(write(tmp_path / "chain", chain))
    monkeypatch.setattr(limits, "MAX_FILES", 200)
    doubling = {f"{n}.xml": mjcf(head="<asset>" + 2 * f'<model file="{n + 1}.xml"/>' + "</asset>") for n in range(40)}
    assert "200 files" in reason_for(write(tmp_path / "doubling", doubling | {"40.xml": mjcf()}))


@pytest.mark.parametrize("unit", ["<", "<!--", "<?", '<a b="', "<a ", " ", "<![CDATA["])
def test_repetitive_junk_is_refused_quickly(unit):
    started = time.process_time()
    reason_for(Robot.from_xml("<mujoco>" + unit * 300_000))
    assert time.process_time() - started < 1


@pytest.mark.parametrize(
    "text",
    ["", "<mujoco><unclosed>", "<robot/>", mjcf(head='<compiler coordinate="global"/>' + include("no.xml"))],
)
def test_without_upgrade_the_mjcf_is_not_judged(text):
    snapshot = take_snapshot(Robot.from_xml(text), upgrade=False)
    assert (snapshot.files[snapshot.main_file].data, snapshot.notices) == (text.encode(), ())


def test_without_upgrade_the_files_are_still_gathered(tmp_path):
    path = plant(tmp_path, "attached model with its own meshdir")
    assert take_snapshot(Robot.from_path(path), upgrade=False) == snapshot_of(path)


def test_the_launchers_side_needs_neither_mujoco_nor_numpy():
    old = mjcf('<body pos="0 0 1"/>', '<compiler coordinate="global"/>')
    script = (
        "import sys; from sweeprun.robot import discover, origins, snapshot, source, upgrade;"
        f"snapshot.take_snapshot(source.as_robot({old!r}));"
        "sys.exit('mujoco' in sys.modules or 'numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
