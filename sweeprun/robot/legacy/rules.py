"""Each kind of old syntax, with its modern equivalent. A rule yields a notice when it changes something."""

from collections.abc import Iterator

from sweeprun.errors import InvalidRobot
from sweeprun.robot.markup import Element, line_breaks
from sweeprun.robot.model import Model

# Attributes that had no effect on the physics.
_DROPPED = {"compiler": ("convexhull",), "option": ("apirate",), "flag": ("sensornoise",)}
_RENAMED: dict[str, dict[str, tuple[str, ...]]] = {
    "option": {"mpr_iterations": ("ccd_iterations",), "mpr_tolerance": ("ccd_tolerance",)},
    "flag": {"passive": ("spring", "damper")},
}


def upgrade_model(model: Model) -> list[str]:
    """Edits the model's documents, and returns a sentence for each kind of change."""
    if not model.documents:
        return []
    options = model.root.find("option")
    settings = [*model.compilers(), *options, *(flag for option in options for flag in option.find("flag"))]
    notices = [
        *_top_default_class(model),
        *_global_coordinates(model),
        *_collision_mode(model, options),
        *_exact_mesh_inertia(model),
        *_retired_attributes(settings),
        *_stray_end_tags(model),
    ]
    return list(dict.fromkeys(notices))


def _stray_end_tags(model: Model) -> Iterator[str]:
    for document in model.documents:
        for start, end in document.stray_end_tags:
            document.replace(start, end, line_breaks(document.text[start:end]))
            yield "Dropped an end tag that follows the end of the model. MuJoCo ignores it too."


def _top_default_class(model: Model) -> Iterator[str]:
    for default in model.root.find("default"):
        name = default.get("class") or "main"
        if name == "main" or any(nested.get("class") == "main" for nested in default.find("default")):
            continue
        for element in model.root.walk():
            for attribute in ("class", "childclass"):
                if element.get(attribute) == name:
                    element.set(attribute, "main")
        yield f'Renamed the top-level default class "{name}" to "main", as MuJoCo now requires.'


def _global_coordinates(model: Model) -> Iterator[str]:
    if model.compiler.get("coordinate") == "global":
        from sweeprun.robot.legacy.coordinates import make_local  # few robots need it

        yield from make_local(model)
    for compiler in model.compilers():
        if compiler.get("coordinate") == "global":
            compiler.unset("coordinate")
            yield 'Upgraded coordinate="global": positions and orientations are now relative to their bodies.'


def _collision_mode(model: Model, options: list[Element]) -> Iterator[str]:
    deciding = next((option for option in reversed(options) if "collision" in option.attributes), None)
    if deciding is None:
        return
    mode = deciding.get("collision")
    if mode == "predefined":
        _collide_only_in_pairs(model)
        yield 'Upgraded collision="predefined": only the listed contact pairs collide, as before.'
    elif mode == "dynamic":
        for pair in (pair for contact in model.root.find("contact") for pair in contact.find("pair")):
            pair.replace_with(line_breaks(pair.document.text[pair.start : pair.end]))
        yield 'Upgraded collision="dynamic": removed the contact pairs, which that mode ignored.'
    elif mode == "all":
        yield 'Removed collision="all", which is what MuJoCo now always does.'
    else:
        raise InvalidRobot(f'{deciding.describe("collision")}: unknown mode. Use "all", "predefined" or "dynamic".')
    for option in options:
        option.unset("collision")


def _collide_only_in_pairs(model: Model) -> None:
    for element in model.elements("attach", "flexcomp", "flex"):
        raise InvalidRobot(
            f'{element.describe()} cannot be upgraded together with collision="predefined". '
            'Remove that option, and set contype="0" conaffinity="0" on all that should not collide.'
        )
    # A geom with neither bit counts as visual and could be discarded. One bit alone matches nothing.
    discards = model.compiler.get("discardvisual") == "true"
    for world in model.root.find("worldbody"):
        for geom in (element for element in world.walk() if element.tag == "geom"):
            geom.set("contype", "0")
            geom.set("conaffinity", "1" if discards else "0")


def _exact_mesh_inertia(model: Model) -> Iterator[str]:
    if "exactmeshinertia" not in model.compiler:
        return
    if model.compiler["exactmeshinertia"] == "true":
        for mesh in (mesh for assets in model.root.find("asset") for mesh in assets.find("mesh")):
            mesh.set("inertia", mesh.get("inertia", "exact"))
    for compiler in model.compilers():
        compiler.unset("exactmeshinertia")
    yield "Upgraded exactmeshinertia: each mesh now states how its inertia is computed."


def _retired_attributes(settings: list[Element]) -> Iterator[str]:
    for element in settings:
        for name in filter(element.get, _DROPPED.get(element.tag, ())):
            element.unset(name)
            yield f"Removed the {element.tag} attribute {name}, which MuJoCo no longer has."
        renamed = _RENAMED.get(element.tag, {})
        for name in filter(element.get, renamed):
            for successor in renamed[name]:
                element.set(successor, element.get(successor, element.get(name)))
            element.unset(name)
            yield f"Replaced the {element.tag} attribute {name} by {' and '.join(renamed[name])}."
