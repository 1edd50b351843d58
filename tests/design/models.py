import mujoco

from sweeprun.robot.snapshot import standalone_files
from tests.support import ROBOTS

PUP = (ROBOTS / "pup.urdf").read_text()


def compiled(robot):
    files = standalone_files(robot, "robot.xml")
    return mujoco.MjModel.from_xml_string(files.pop("robot.xml").decode(), files)
