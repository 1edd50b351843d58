"""Robots that an earlier release scored wrongly. Their runs get new ids, so that no such score is reused.

The launcher loads no model, so this goes by the markup, and in doubt counts a robot in.
"""

from sweeprun.robot.markup import Element
from sweeprun.robot.model import Model

# A file without any of these words needs no correction.
TELLTALES: tuple[bytes, ...] = (
    b"site",
    b"equality",
    b"flex",
    b"attach",
    b"actuatorfrc",
    b"dcmotor",
    b"plugin",
    b"delay",
    b"slewmax",
)
TELLTALES += (b"solmix", b"boundmass")
ON_SOME_TASKS = ("held-targets", "loop-contacts", "terrain")  # under settings that list them
_GENERATORS = ("flexcomp", "replicate", "attach", "composite")
_JOINTS = ("joint", "freejoint")


def _trees(model: Model) -> list[Element]:
    """The outermost bodies that have a joint, and the elements outside them that make bodies."""
    found, pending = [], model.root.find("worldbody")
    while pending:
        element = pending.pop()
        if element.tag in _GENERATORS or (element.tag == "body" and element.find(*_JOINTS)):
            found.append(element)
        else:
            pending += element.find("body", "frame", *_GENERATORS)
    return found


def corrections_for(model: Model) -> tuple[str, ...]:
    return (*_about_trees(model), *_about_elements(model)) if model.documents else ()


def _about_elements(model: Model) -> tuple[str, ...]:
    elements = [
        element for part in model.with_attached() for document in part.documents for element in document.elements
    ]
    joints = [element for element in elements if element.tag == "joint"]
    actuators = [part for element in elements if element.tag in ("actuator", "default") for part in element.children]
    concerns = {
        # The energy was metered before this limit.
        "joint-force-limits": any(joint.get("actuatorfrcrange") for joint in joints),
        # Zero action did not hold the stance.
        "held-targets": any(
            each.tag in ("dcmotor", "plugin") or each.get("delay") or each.get("slewmax") for each in actuators
        ),
        # A reward took the forces in a closed loop for contacts.
        "loop-contacts": any(element.tag in ("connect", "weld") for element in elements),
        # Generated ground lost the floor's solmix, or took a share of the total mass.
        "terrain": any(element.get("solmix") for element in elements)
        or all(any(element.get(name) for element in elements) for name in ("settotalmass", "boundmass")),
    }
    return tuple(name for name, applies in concerns.items() if applies)


def _about_trees(model: Model) -> tuple[str, ...]:
    """Both were mistakes about which trees are the robot, so a model with one tree is never concerned."""
    trees = _trees(model)
    if len(trees) < 2 and not any(tree.tag in _GENERATORS for tree in trees):
        return ()
    tree_of = {(part.tag, part.get("name")): tree for tree in trees for part in tree.walk() if part.get("name")}
    written = {(element.tag, element.get("name")) for element in model.root.walk()}

    def section(tag: str) -> list[Element]:
        return [
            child
            for part in model.with_attached()
            if part.documents
            for parent in part.root.find(tag)
            for child in parent.children
        ]

    tendons = {tendon.get("name"): tendon for tendon in section("tendon")}

    def may_join_trees(equality: Element) -> bool:
        ends = [(kind, equality.get(kind + end)) for kind in ("body", "site", "joint") for end in "12"]
        # Even one tendon may run from tree to tree.
        for name in filter(None, (equality.get("tendon1"), equality.get("tendon2"))):
            if name not in tendons:
                return True
            ends += [(part.tag, part.get(part.tag)) for part in tendons[name].find("joint", "site")]
        named = {end for end in ends if end[1] and end != ("body", "world")}
        return len(named) > 1 and (not named <= written or len({tree_of.get(end) for end in named} - {None}) > 1)

    actuators = section("actuator")
    on_generated_joint = any(a.get("joint") and ("joint", a.get("joint")) not in written for a in actuators)
    is_soft = any(part.tag == "flex" for part in section("deformable")) or (
        any(tree.tag == "flexcomp" for tree in trees)
        and (on_generated_joint or any(actuator.get("tendon") for actuator in actuators))
    )
    concerns = {
        "site-actuators": any(actuator.get("site") or actuator.get("cranksite") for actuator in actuators),
        "joined-trees": is_soft or any(map(may_join_trees, section("equality"))),
    }
    return tuple(name for name, applies in concerns.items() if applies)
