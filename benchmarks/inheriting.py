"""How soon a child with a limb more or less gets as far from its parent's policy as it does alone, under march.

python -m benchmarks.inheriting OUT [tuning]    (it continues if it is stopped; about 6 core-minutes)
"""

import copy
import statistics
import sys
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import sweeprun
from benchmarks import families
from benchmarks.common import report

SEEDS, ALONE, INHERITED = 3, (30_000, 150_000), (7500, 15_000, 30_000)


def _numbers(element: Element, name: str) -> list[float]:
    return [float(each) for each in element.get(name, "0 0 0").split()]


def _rows(robot: Element) -> list[list[Element]]:
    """The trunk's limbs, from the front: a left and a right, or one alone."""
    limbs = robot.findall("worldbody/body/body")
    places = sorted({_numbers(limb, "pos")[0] for limb in limbs}, reverse=True)
    return [[limb for limb in limbs if _numbers(limb, "pos")[0] == x] for x in places]


def _drive(robot: Element, joint: Element, name: str) -> None:
    """Renames a copy of a joint, and gives it a motor like the original's."""
    like = robot.find(f"actuator/*[@joint='{joint.get('name')}']")
    SubElement(robot.find("actuator"), like.tag, like.attrib, joint=name)
    joint.set("name", name)


def _copy(robot: Element, limbs: list[Element], x: float) -> None:
    for limb in map(copy.deepcopy, limbs):
        limb.set("pos", "{} {} {}".format(x, *_numbers(limb, "pos")[1:]))
        for body in limb.iter("body"):
            body.attrib.pop("name", None)
        for joint in limb.iter("joint"):
            _drive(robot, joint, f"new_{joint.get('name')}")
        robot.find("worldbody/body").append(limb)


def _remove(robot: Element, limbs: list[Element]) -> None:
    for limb in limbs:
        robot.find("worldbody/body").remove(limb)
        for joint in limb.iter("joint"):
            robot.find("actuator").remove(robot.find(f"actuator/*[@joint='{joint.get('name')}']"))


def _grow(robot: Element, on: Element, like: Element, at: list[float], length: float, axis: str) -> None:
    name, body = f"grown{len(robot.find('actuator'))}", SubElement(on, "body", pos=" ".join(map(str, at)))
    _drive(robot, SubElement(body, "joint", like.find("joint").attrib, axis=axis, range="-30 30"), name)
    SubElement(body, "geom", like.find("geom").attrib, fromto=f"0 0 0 {length} 0 0")


def row_more(robot: Element) -> None:
    first, second = _rows(robot)[:2]
    _copy(robot, first, (_numbers(first[0], "pos")[0] + _numbers(second[0], "pos")[0]) / 2)


def feet(robot: Element) -> None:
    for tip in [body for body in robot.iter("body") if body.find("body") is None]:
        _grow(robot, tip, tip, _numbers(tip.find("geom"), "fromto")[3:], 0.1, "0 1 0")


def tail(robot: Element) -> None:
    last = _rows(robot)[-1][0]
    _grow(robot, robot.find("worldbody/body"), last, [_numbers(last, "pos")[0], 0, 0], -0.3, "0 0 1")


def limb_more(robot: Element) -> None:
    """On one side alone, so the mirror is lost."""
    last = _rows(robot)[-1][0]
    _copy(robot, [last], _numbers(last, "pos")[0] / 3)


def row_less(robot: Element) -> None:
    _remove(robot, _rows(robot)[1])


def limb_less(robot: Element) -> None:
    _remove(robot, _rows(robot)[1][:1])


TUNING = {"crawler:0": (row_more, feet, tail), "runner:0": (row_more, feet), "ant:2": (row_more, tail)}
HELD_OUT = {"crawler:1": (row_more, limb_more, limb_less), "runner:1": (limb_more,), "ant:7": (row_more, tail)}
HELD_OUT |= {"crawler:11": (row_less,)}


def changed(xml: str, change) -> str:
    change(robot := ElementTree.fromstring(xml))
    return ElementTree.tostring(robot, encoding="unicode")


def main(out: str, part: str = "held-out") -> None:
    shares: dict[str, list[float]] = {}
    with sweeprun.Sweep(out=out, jobs=1, eval_episodes=3) as sweep:

        def trained(xml: str, steps: int, parents: list[sweeprun.Result] | None = None) -> list[sweeprun.Result]:
            given = [{"seed": seed, "init_from": parents and parents[seed]} for seed in range(SEEDS)]
            return [sweep.submit(xml, steps=steps, **each).result() for each in given]

        for name, changes in (TUNING if part == "tuning" else HELD_OUT).items():
            family, number = name.split(":")
            parents = trained(xml := families.body(family, int(number)), ALONE[-1])
            for change in changes:
                runs = {f"alone {steps}": trained(changed(xml, change), steps) for steps in ALONE}
                runs |= {f"inherited {steps}": trained(changed(xml, change), steps, parents) for steps in INHERITED}
                metres = {label: statistics.fmean(run.distance for run in own) for label, own in runs.items()}
                report(f"{name}, {change.__name__}", ", ".join(f"{label}: {m:.1f}" for label, m in metres.items()))
                for label, mean in metres.items():
                    shares.setdefault(label, []).append(mean / metres[f"alone {ALONE[-1]}"])
    for label, own in shares.items():
        report(label, f"{statistics.median(own):.0%} in the median, from {min(own):.0%} to {max(own):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
