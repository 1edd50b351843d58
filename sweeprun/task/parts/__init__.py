"""The parts that locomotor tasks are made of, and all that a part or a user's task file is written with.

`kernels/rules.py` lists a part's compiled hooks, and `body.py` what every part finds in `now`. In Python it may have:

    props(robot)             a classmethod: each `Prop` that it puts in the world
    make(robot)              a classmethod. Without it, each field is the kwarg of its name
    observed(robot)          an `Observed` for each thing that `observe` writes
    metrics(episodes)        a dict, of those that its `Part` names
    cautions(robot)          before training
    verdict(robot, metrics)  cautions after it
"""

from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task.catalogue import locomotor as _tasks
from sweeprun.task.catalogue import parts as catalogue
from sweeprun.task.kernels.primitives import Doubles, Integers, Now, Pointer, Sim, draw, kernel, places
from sweeprun.task.kernels.rules import part
from sweeprun.task.locomotor.observation import SIMULATOR, SPIN, VECTOR, Observed
from sweeprun.task.locomotor.props import Prop
from sweeprun.task.locomotor.setup import Robot
from sweeprun.task.model.posture import STATE_SIZE
from sweeprun.task.user.task.outline import define_task

__all__ = ["COSTS", "SENSES", "SIMULATOR", "SPIN", "VECTOR", "Caution", "InvalidRobot", "Observed", "Prop"]
__all__ += ["catalogue", "define_task", "draw_goal", "in_body_frame", "kernel", "part", "places"]
__all__ += ["Doubles", "Integers", "Now", "Pointer", "Robot", "Sim"]  # for annotations

SENSES, COSTS = _tasks.SENSES, (catalogue.OWN_REWARD, *_tasks.COSTS)
GOALS = STATE_SIZE  # the slot of their stream of random numbers


@kernel
def draw_goal(sim: Sim, low: float, high: float) -> float:
    """Every robot gets the same numbers from this, however its episodes go."""
    return draw(sim.state, GOALS, low, high)


@kernel
def in_body_frame(now: Now, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        now.forward_x * x + now.forward_y * y + now.forward_z * z,
        now.left_x * x + now.left_y * y + now.left_z * z,
        now.up_x * x + now.up_y * y + now.up_z * z,
    )
