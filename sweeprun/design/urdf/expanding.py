"""Expands xacro without ROS. The library is given our ways to find and read a file."""

import glob
import re
import resource
from pathlib import Path
from typing import Any
from xml.dom import expatbuilder

import psutil
import xacro
from xacro import substitution_args

from sweeprun.design.urdf.files import Files
from sweeprun.encoding import to_text
from sweeprun.errors import InvalidRobot
from sweeprun.robot import limits
from sweeprun.robot.content import read_file
from sweeprun.robot.markup import Document, Element, line_breaks

_MOST_MEMORY = 1024 * limits.MIB
_SOURCE = "sweeprun_at"
_NOT_OF_THE_BODY = re.compile("gazebo|material|colou?r|trans|control|plugin|sensor", re.IGNORECASE)
_NO_ELEMENT = re.compile(r"<!--.*?-->|<\?.*?\?>", re.DOTALL)
# Older xacro needed no prefix on its own tags, here each with an attribute that it has, or on the call of a macro.
_OLD_WORDS = {"include": "filename", "if": "value", "unless": "value"}
_OLD_WORDS |= dict.fromkeys(("property", "macro", "insert_block"), "name")
_URDFS_OWN = re.compile(
    "link|joint|inertial?|visual|collision|origin|geometry|box|cylinder|sphere|mesh|material|color"
    "|axis|limit|dynamics|mimic|transmission|gazebo|sensor|plugin"
)
_call_macro, _boolean = xacro.handle_macro_call, xacro.get_boolean_value


class _Expanded(Document):
    """Each of URDF's own elements has as its `_SOURCE` a place among those of the files that it came from."""

    def __init__(self, text: str, label: str, sources: list[Element]) -> None:
        self._sources = sources
        super().__init__(text, label)

    def place(self, position: int) -> str:
        marked = [each for each in self.elements if each.start <= position < each.end and each.get(_SOURCE)]
        source = self._sources[int(marked[-1].get(_SOURCE))] if marked else None
        return source.document.place(source.start) if source else f"{self.label}, line 1"


def _failure(error: Exception) -> str:
    """With the macro and the file that it was in."""
    cause = " ".join(str(error).split()).rstrip(".") or "it needs too much memory"
    macro = xacro.macrostack[-1] if xacro.macrostack else None
    file = Path(macro.history[-1][-1] if macro else xacro.filestack[-1]).name
    where = f"the macro {macro.body.getAttribute('name')} of {file}" if macro else file
    return f"in {where}, {'it calls or includes itself without end' if 'maximum recursion' in cause else cause}"


def _advice(unset: list[str], missing: list[str], files: Files) -> str:
    if unset:
        return f'Its argument {unset[0]} has no value. Add <xacro:arg name="{unset[0]}" default="..."/> at its top.'
    if missing:
        return f"It includes {missing[0]}, which is missing. {files.advice_for(missing[0])}"
    return "Correct that."


def _dom(document: Document, sources: list[Element]) -> Any:
    """As forgiving as our own reader is of comments, and of prefixes that were never declared."""
    root = document.root
    text = _NO_ELEMENT.sub(lambda match: line_breaks(match[0]), document.text[root.start : root.end])
    dom = expatbuilder.parseString(line_breaks(document.text[: root.start]) + text, namespaces=False)
    for each, source in zip(dom.getElementsByTagName("*"), document.elements, strict=False):
        if _URDFS_OWN.fullmatch(each.tagName):
            each.setAttribute(_SOURCE, str(len(sources)))
            sources.append(source)
        if each.tagName in _OLD_WORDS and each.hasAttribute(_OLD_WORDS[each.tagName]):
            each.tagName = f"xacro:{each.tagName}"
        elif each.tagName == "xacro:arg" and not each.hasAttribute("default"):
            each.setAttribute("default", f"$(arg {each.getAttribute('name')})")  # as if it had not been declared
        elif each.tagName in ("plugin", "sensor", "hardware") and not re.search("<child(_link)?>", each.toxml()):
            each.childNodes.clear()  # nothing in it is used, and it often wants a launch file's arguments
    return dom


def _first_choices(names: list[str], text: str) -> dict[str, str]:
    """For each of these arguments, the first word that the file compares it with."""
    matches = {name: re.search(rf"\b{re.escape(name)}[)'\s]*==\s*'([\w-]+)'", text) for name in names}
    return {name: match[1] for name, match in matches.items() if match}


def expanded(document: Document, files: Files, chosen: dict[str, str] | None = None) -> Document:
    """A missing include is left out if it is of colours, Gazebo's settings or another package, as a sensor's is.

    `chosen` are values for arguments that a launch file would give, and that cannot be empty.
    """
    missing, unset, sources = list[str](), list[str](), list[Element]()

    class Arguments(dict[str, str]):
        def __missing__(self, name: str) -> str:
            unset.append(name)
            return ""

    def locate(filename: str) -> str:
        folders = [Path(xacro.filestack[-1]).parent, files.folder]
        wanted, pattern = filename.rpartition("/")[::2] if glob.has_magic(filename) else (filename, "")
        if (found := files.locate(wanted or ".", folders)) and found.is_file():
            files.paths.append(str(found))
        return str(found / pattern) if found else filename

    def parse(_: None, path: str) -> Any:
        if Path(path).is_file():
            return _dom(Document(to_text(read_file(path, limits.MAX_XML_BYTES)), path), sources)
        if not (files.is_of_another_package(path) or _NOT_OF_THE_BODY.search(Path(path).name)):
            xacro.filestack.pop()
            cause = f"the include {path} is missing. {files.advice_for(path)}"
            raise xacro.XacroException(cause, exc=FileNotFoundError())  # which an optional include passes over
        missing.append(path)
        return _dom(Document("<robot/>", path), sources)

    def call(node: Any, macros: Any, symbols: Any) -> Any:
        name, is_in_urdf = node.tagName, node.parentNode.tagName.startswith(("robot", "link", "joint", "xacro:"))
        if is_in_urdf and name in macros and not _URDFS_OWN.fullmatch(name):
            node.tagName = f"xacro:{name}"  # today's xacro would pass over a leg that is written <leg/> in silence
        is_unknown = re.fullmatch(r"xacro:(?!call$)[\w-]+", name) and name.removeprefix("xacro:") not in macros
        if is_unknown and any(path.startswith("package:") for path in missing):
            files.notices.add("A macro that cannot be found is left out: {}.", f"<{name}>")
            return node.parentNode.removeChild(node)
        return _call_macro(node, macros, symbols)

    xacro.abs_filename_spec, xacro.parse, xacro.handle_macro_call = locate, parse, call
    # An empty condition is false. With no condition it is trying a literal, and an empty one must stay text.
    xacro.get_boolean_value = lambda value, test: _boolean(value if test is None else value or False, test)
    substitution_args._eval_find = lambda package: f"package://{package}"
    xacro.init_stacks(str(files.folder / Path(document.label).name))
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + _MOST_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (most if soft < 0 else min(most, soft), hard))
    try:
        xacro.process_doc(dom := _dom(document, sources), Arguments(chosen or {}))
        text = dom.documentElement.toxml()
    except Exception as error:  # an expression can raise anything
        if isinstance(getattr(error, "exc", None), FileNotFoundError):
            raise InvalidRobot(error.args[0]) from None
        texts = dict.fromkeys([document.text, *(source.document.text for source in sources)])
        if choices := _first_choices(unset, " ".join(texts)):
            return expanded(document, files, choices | (chosen or {}))
        advice = _advice(unset, missing, files)
        raise InvalidRobot(f"its xacro cannot be expanded: {_failure(error)}. {advice}") from None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    if len(text) > limits.MAX_XML_BYTES:
        raise InvalidRobot(f"it expands to over {limits.MAX_XML_BYTES // limits.MIB} MiB. Make the model smaller.")
    values = dict.fromkeys(unset, "empty") | {name: f"taken to be {word!r}" for name, word in (chosen or {}).items()}
    for name, value in values.items():
        files.notices.add(f"An argument with no default is {value}: {{}}. <xacro:arg> can give it one.", name)
    for path in missing:
        files.notices.add(f"A missing include is left out: {{}}. {files.advice_for(path)}", path)
    return _Expanded(text, document.label, sources)
