"""The parts that locomotor tasks are made of, and all that a part is written with.

`kernels/rules.py` lists a part's compiled hooks, and `body.py` what every part finds in `now`. In Python it may have:

    make(robot)              a classmethod. Without it, each field is the kwarg of its name
    observed(robot)          an `Observed` for each thing that `observe` writes
    metrics(episodes)        a dict, of those that its `Part` names
    cautions(robot)          before training
    verdict(robot, metrics)  cautions after it
"""

from sweeprun.task.kernels.primitives import Doubles, Integers, Now, Pointer, Sim, draw, kernel
from sweeprun.task.kernels.rules import part
from sweeprun.task.locomotor.observation import SIMULATOR, SPIN, VECTOR, Observed
from sweeprun.task.locomotor.setup import Robot
from sweeprun.task.model.posture import STATE_SIZE

__all__ = ["SIMULATOR", "SPIN", "VECTOR", "Doubles", "Integers", "Now", "Observed", "Pointer", "Robot", "Sim"]
__all__ += ["kernel", "part"]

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
