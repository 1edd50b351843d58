"""`check --picture`."""

import json

import numpy as np
import pytest
from PIL import Image, ImageColor

from sweeprun.machine.calls import CallFailed
from sweeprun.report import rendering
from sweeprun.report.sheet import _COLOURS
from tests.design.builds import five_bar, urdf
from tests.support import WORM


def marks(tile, kind):
    """The x of each pixel in that kind's colour."""
    return np.nonzero((np.asarray(tile) == ImageColor.getrgb(_COLOURS[kind])).all(axis=-1))[1]


def test_each_robot_is_drawn_with_its_marks_and_an_invalid_one_says_why(cli, tmp_path):
    astray = urdf("quadruped").replace('<origin xyz="0 0 0.02"/><mass', '<origin xyz="0 2 0.02"/><mass')
    files = {"a.urdf": astray, "b.xml": five_bar(0.04), "c.xml": WORM.replace('gear="8"', 'gear="0"')}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    paths = [tmp_path / name for name in files]
    said = cli("check", *paths, "--env", "march", "--json", "--picture", tmp_path / "start.png", status=1)
    assert [robot["status"] for robot in json.loads(said.stdout)] == ["ok", "ok", "invalid"]
    sheet = Image.open(tmp_path / "start.png")
    quadruped, linkage, invalid = (sheet.crop((x, y, x + 480, y + 360)) for x, y in ((0, 0), (480, 0), (0, 360)))
    for tile in (quadruped, linkage):
        assert marks(tile, "forward").mean() > 280 and marks(tile, "foot").size and marks(tile, "driven joint").size
    assert marks(linkage, "joint without a motor").size and not marks(quadruped, "joint without a motor").size
    assert not marks(invalid, "foot").size and (np.ptp(np.asarray(invalid), axis=-1) > 80).sum() > 500


@pytest.mark.parametrize(("name", "message"), [("mine.png", "is in the way"), ("start.jpg", "must end in .png")])
def test_it_replaces_no_file_of_the_users(cli, tmp_path, name, message):
    (tmp_path / name).write_text("mine")
    (tmp_path / "worm.xml").write_text(WORM)
    said = cli("check", tmp_path / "worm.xml", "--picture", tmp_path / name, status=2)
    assert message in said.stderr and (tmp_path / name).read_text() == "mine"


def test_without_a_renderer_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(rendering, "_BACKENDS", ("disable",))
    with pytest.raises(CallFailed, match="Install OSMesa"):
        rendering.draw_starts([("worm", "invalid")])
