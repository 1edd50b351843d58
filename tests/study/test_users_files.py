"""No command changes or removes a file that the user wrote or edited."""

import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import sweeprun
from sweeprun import UsageError
from sweeprun.cli.main import cli as commands
from tests.robot.robot_files import tetrahedron, write
from tests.support import FORMAT_1, SCRIPT, WORM, stock_xml

CURVES = """sh -c 'echo {\\"eprewmean\\": 3, \\"curve\\": [[1, 2], [2, 3]]} > "$0"/score.json' {dir}"""
LINK = """<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>
<collision><geometry><mesh filename="part.obj"/></geometry></collision></link>"""
URDF = f"""<robot name="r"><link name="a">{LINK}<link name="b">{LINK}
<joint name="j" type="continuous"><parent link="a"/><child link="b"/></joint></robot>"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return commands.main(line.split(), standalone_mode=False)


def launch(out, command=SCRIPT):
    return sweeprun.launch([WORM], out=out, command=command)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(name, call, *arguments):
    before = contents()
    with pytest.raises(UsageError, match=re.escape(name)):
        call(*arguments)
    assert contents() == before


@pytest.mark.parametrize(
    "name",
    [
        *("results.csv", "sweeprun.json", "dropped.txt", "search.json", "files"),
        *("files/notes.txt", "runs/exp-1", "checks/list.txt", "launches/log.jsonl"),
    ],
)
def test_a_launch_refuses_a_folder_in_which_it_would_need_a_name_of_the_users(name):
    write(Path(), {name: "{}"})
    assert_refused(name, launch, ".")


def test_a_launch_shares_a_folder_with_other_files():
    write(Path(), {"notes.txt": "mine", "best.xml": "mine", "report.html": "mine"})
    assert launch(".")[0].status == "done" and launch(".")[0].cached
    assert_refused("report.html", run, "report . --pictures 0")


def test_clean_refuses_a_folder_that_only_looks_like_a_sweep():
    write(Path(), {"launches/a.txt": "mine", "runs/a.txt": "mine", "files/a.txt": "mine"})
    assert_refused("holds no sweep", run, "clean . --keep-best 0")


@pytest.mark.parametrize("number", [1, 2, 3])
def test_an_earlier_releases_folder_keeps_the_users_files_that_lie_in_it(number):
    with tarfile.open(FORMAT_1.with_name(f"format-{number}.tar.gz")) as archive:
        archive.extractall(filter="data")
    names = "files/a.txt", "files/cad/b.stl", "checks/week.1/c.txt", "runs/exp-1/model.zip", "launches/mine.jsonl"
    mine = dict.fromkeys([*names, f"files/{hashlib.sha256(b'mine').hexdigest()}"], "mine")
    write(Path("runs"), mine)
    run("clean --keep-best 0")
    launch("runs")
    assert {name: Path("runs", name).read_text() for name in mine} == mine
    assert [path.name for path in Path("runs/runs/exp-1").iterdir()] == ["model.zip"]
    assert len(sweeprun.read_results("runs")) == 5 == Path("runs/results.csv").read_text().count("\n") - 1


def test_a_table_that_has_no_receipt_is_kept_beside_the_new_one():
    launch("runs")
    shutil.rmtree("runs/.sweeprun-receipts")
    Path("runs/results.csv").write_bytes(edited := Path("runs/results.csv").read_bytes().replace(b"done", b"good"))
    launch("runs")
    assert [path.read_bytes() for path in Path("runs").glob("results.*.csv")] == [edited]
    assert ",done," in Path("runs/results.csv").read_text()


def test_a_table_that_is_edited_during_a_sweep_stays_and_stops_the_next_launch(caplog):
    launch("runs")
    with sweeprun.Sweep(out="runs", command=CURVES) as sweep:
        sweep.launch([WORM])
        Path("runs/results.csv").write_text("mine")
    assert Path("runs/results.csv").read_text() == "mine" and "left alone" in caplog.text
    assert_refused("results.csv", launch, "runs")


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("convert worm.xml -o {}/new.xml", "convert other.xml -o {}/new.xml", "new.xml"),
        ("convert a/r.urdf -o {}/", "convert b/r.urdf -o {}/", "r.xml"),
        ("convert a/r.urdf -o {}/", "convert b/r.urdf -o {}/", "*/*.stl"),
        ("variants worm.xml --vary size=1,2,3 -o {}", "variants worm.xml --vary size=4,5 -o {}", "worm-1.xml"),
        ("variants worm.xml --vary size=1,2,3 -o {}", "variants worm.xml --vary size=4,5 -o {}", "worm-3.xml"),
        ("plot -o {}/a.svg", "plot --x seed --y eprewmean -o {}/a.svg", "a.svg"),
        ("report --pictures 0 -o {}/a.html", "report --pictures 0 -o {}/a.html", "a.html"),
    ],
)
def test_a_command_writes_over_its_own_copied_output_until_that_is_edited(first, second, name):
    write(Path(), {"worm.xml": WORM, "other.xml": WORM + "\n"})
    write(Path(), {"a/r.urdf": URDF, "b/r.urdf": URDF.replace('"1"', '"2"')})
    write(Path(), {"a/part.obj": tetrahedron(1), "b/part.obj": tetrahedron(2)})
    launch("runs", CURVES)
    Path("out").mkdir()
    run(first.format("out"))
    (written,) = Path("out").glob(name)
    copied = Path(shutil.copytree("out", "copy"), written.relative_to("out"))
    run(second.format("copy"))
    assert not copied.exists() or copied.read_bytes() != written.read_bytes()
    written.write_bytes(written.read_bytes() + b" ")
    assert_refused(written.name, run, second.format("out"))


def test_two_robots_in_one_folder_cannot_change_each_others_meshes():
    write(Path(), {"a.urdf": URDF, "b.urdf": URDF, "part.obj": tetrahedron(1)})
    run("convert a.urdf -o out/")
    run("convert b.urdf -o out/")
    write(Path(), {"part.obj": tetrahedron(2)})
    assert_refused("another result", run, "convert b.urdf -o out/")


@pytest.mark.parametrize("line", ["replay best -o mine.gif", "plot -o mine.png", "convert worm.xml -o link.xml"])
def test_a_file_or_link_of_the_users_is_not_written_over(line):
    write(Path(), {"worm.xml": WORM, "mine.gif": "mine", "mine.png": "mine"})
    Path("link.xml").symlink_to("mine.png")
    launch("runs", CURVES)
    assert_refused(f"{line.split()[-1]} is in the way", run, line)


def search(trials=4):
    Path("hill.xml").write_text('{"eprewmean": {{ x }}, "cost": {{ x * x }}}')
    ranking = {"rank_by": ["eprewmean", "-x"], "final_seeds": 2, "jobs": 1}
    sweeprun.search("hill.xml", vary={"x": (0.0, 5.0)}, command="cp {xml} {dir}/score.json", trials=trials, **ranking)


@pytest.mark.parametrize("name", ["best.xml", "best-front/notes.txt", "search.jsonl", "search-files/body/hill.xml"])
def test_a_search_does_not_begin_where_it_would_end_by_overwriting(name):
    write(Path(), {"hill.xml": '{"eprewmean": {{ x }}, "cost": {{ x * x }}}', f"runs/{name}": "mine"})
    assert_refused(name.partition("/")[0], search)


def test_a_longer_search_replaces_its_winners_files_even_without_a_receipt_but_not_edited_ones():
    search()
    shutil.rmtree("runs/.sweeprun-receipts")
    before = set(Path("runs/best-front").iterdir())
    search(trials=6)
    assert set(Path("runs/best-front").iterdir()) > before
    Path("runs/best.xml").write_text("edited")
    assert_refused("best.xml", search, 8)


def test_a_report_does_not_tell_where_the_users_files_are(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    monkeypatch.setattr(sys, "orig_argv", ["/opt/alice/bin/python", "evolve.py", "--token=alices-secret"])
    robots = write(tmp_path, {"alice/project/worm.xml": WORM}), write(tmp_path, {"alice/cad/other.xml": WORM + " "})
    monkeypatch.chdir("alice/project")
    sweeprun.launch([*robots, "/mnt/alice/gone.xml"], command=SCRIPT)
    run(f"report --pictures 0 -o {tmp_path}/public.html")
    text = (tmp_path / "public.html").read_text()
    assert not re.findall("alice(?!blue)", text)
    assert all(shown in text for shown in ('"worm.xml"', '"~/cad/other.xml"', '".../gone.xml"', '"python evolve.py"'))


@pytest.mark.parametrize(
    "call",
    [
        "e = gymnasium.make('sweeprun/Locomotion-v0').unwrapped; "
        "e.data.qpos[0] = 1e30; mujoco.mj_step(e.model, e.data)",
        f"sweeprun.Robot.from_spec(s := mujoco.MjSpec.from_file({str(stock_xml('HalfCheetah-v5'))!r})); "
        "d = mujoco.MjData(m := s.compile()); d.qpos[0] = 1e30; mujoco.mj_step(m, d)",
    ],
    ids=["env", "spec"],
)
def test_mujocos_warnings_leave_no_file_in_the_working_folder(call):
    script = f"import gymnasium, mujoco, sweeprun; {call}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "unstable" in done.stdout + done.stderr and not contents()


@pytest.mark.parametrize(("again", "count"), [("1,2", 2), ("1,2,3,4,5,6,7,8,9,10", 10)])
def test_variants_that_were_replaced_leave_the_ranking_once_the_new_ones_are_launched(again, count):
    write(Path(), {"worm.xml": WORM, "deleted.xml": WORM + " "})
    sweeprun.launch(["deleted.xml"], command=SCRIPT)
    Path("deleted.xml").unlink()
    for sizes in ("1,2,3", again):
        run(f"variants worm.xml --vary size={sizes} -o bodies")
        sweeprun.launch("bodies", command=SCRIPT)
    names = [path.stem for path in Path("bodies").glob("*.xml")]
    assert sorted(record.name for record in sweeprun.read_results()) == sorted(["deleted", *names])
    assert len(names) == count and "worm-3" in {record.name for record in sweeprun.read_results(all=True)}
