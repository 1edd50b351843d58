"""The workshop's process. It answers each order with what it made, or with why it could not."""

import re
import signal
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

import mujoco

from sweeprun import compat
from sweeprun.design.fitting import fit_motors
from sweeprun.design.inertia import name_everything
from sweeprun.design.order import Made, Order
from sweeprun.design.scaling import scale
from sweeprun.errors import InvalidRobot
from sweeprun.store.atomic import write_files


def make(order: Order) -> Made:
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as folder:
        if order.urdf:
            from sweeprun.design.importing import import_urdf  # its mesh library is slow to import

            spec, assets, notices = import_urdf(order.urdf)
        else:
            write_files(Path(folder), order.files)
            spec, notices = mujoco.MjSpec.from_file(f"{folder}/robot.xml"), []
            assets = {name: data for name, data in order.files.items() if not name.endswith(".xml")}
        spec.compiler.fusestatic = spec.compiler.discardvisual = False  # they would renumber what is being changed
        name_everything(spec)
        for change in (change for change in order.changes if change.kind != "torque"):
            scale(spec, change)
        if order.fittings:  # a motor weighs the same on a longer link
            fit_motors(spec, order.fittings)
        for change in (change for change in order.changes if change.kind == "torque"):
            scale(spec, change)
        spec.compile()
        compat.save_as_written(spec)
        return Made(re.sub(r' name="unnamed_\w+"', "", spec.to_xml()), assets, notices)


def main() -> None:
    compat.keep_log_out_of_files()
    connection = Connection(int(sys.argv[1]))
    while True:
        try:
            order = connection.recv()
        except EOFError:
            return
        signal.alarm(int(sys.argv[2]))  # the kernel acts on it, so it also ends a hang in C
        answer: Made | Exception
        try:
            answer = make(order)
        except InvalidRobot as error:
            answer = error
        except Exception as error:  # MuJoCo's own error types share no narrower base
            answer = InvalidRobot(f"MuJoCo cannot build it: {' '.join(str(error).split()).rstrip('.')}. Correct that.")
        signal.alarm(0)
        connection.send(answer)
