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
from sweeprun.robot.markup import Document, line_breaks

_MOST_MEMORY = 1024 * limits.MIB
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
    def place(self, position: int) -> str:
        """Its lines are in no file."""
        return f"{self.label}, as expanded"


def _dom(document: Document) -> Any:
    """As forgiving as our own reader is of comments, and of prefixes that were never declared."""
    root = document.root
    text = _NO_ELEMENT.sub(lambda match: line_breaks(match[0]), document.text[root.start : root.end])
    dom = expatbuilder.parseString(line_breaks(document.text[: root.start]) + text, namespaces=False)
    for each in dom.getElementsByTagName("*"):
        if each.tagName in _OLD_WORDS and each.hasAttribute(_OLD_WORDS[each.tagName]):
            each.tagName = f"xacro:{each.tagName}"
        elif each.tagName == "xacro:arg" and not each.hasAttribute("default"):
            each.setAttribute("default", f"$(arg {each.getAttribute('name')})")  # as if it had not been declared
        elif each.tagName in ("plugin", "sensor", "hardware") and not each.getElementsByTagName("parent_link"):
            each.childNodes.clear()  # nothing in it is used, and it often wants a launch file's arguments
    return dom


def expanded(document: Document, files: Files) -> Document:
    """An include that is missing is left out, since it is most often of a sensor, colours or Gazebo's settings."""
    missing: list[str] = []

    class Arguments(dict[str, str]):
        def __missing__(self, name: str) -> str:
            files.notices.add("Its argument {} has no default, so that is empty. <xacro:arg> can give it one.", name)
            return ""

    def locate(filename: str) -> str:
        folders = [Path(xacro.filestack[-1]).parent, files.folder]
        wanted, pattern = filename.rpartition("/")[::2] if glob.has_magic(filename) else (filename, "")
        if (found := files.locate(wanted or ".", folders)) and found.is_file():
            files.paths.append(str(found))
        return str(found / pattern) if found else filename

    def parse(_: None, path: str) -> Any:
        if not Path(path).is_file():
            missing.append(path)
            return _dom(Document("<robot/>", path))
        return _dom(Document(to_text(read_file(path, limits.MAX_XML_BYTES)), path))

    def call(node: Any, macros: Any, symbols: Any) -> Any:
        name, is_in_urdf = node.tagName, node.parentNode.tagName.startswith(("robot", "link", "joint", "xacro:"))
        if is_in_urdf and name in macros and not _URDFS_OWN.fullmatch(name):
            node.tagName = f"xacro:{name}"  # today's xacro would pass over a leg that is written <leg/> in silence
        is_unknown = re.fullmatch(r"xacro:(?!call$)[\w-]+", name) and name.removeprefix("xacro:") not in macros
        if is_unknown and any(path.startswith("package:") for path in missing):
            files.notices.add("What {} would add is left out, as that macro is not to be found.", f"<{name}>")
            return node.parentNode.removeChild(node)
        return _call_macro(node, macros, symbols)

    xacro.abs_filename_spec, xacro.parse, xacro.handle_macro_call = locate, parse, call
    xacro.get_boolean_value = lambda value, condition: _boolean(value or False, condition)
    substitution_args._eval_find = lambda package: f"package://{package}"
    xacro.init_stacks(str(files.folder / Path(document.label).name))
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + _MOST_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (most if soft < 0 else min(most, soft), hard))
    try:
        xacro.process_doc(dom := _dom(document), Arguments())
        text = dom.documentElement.toxml()
    except Exception as error:  # an expression can raise anything
        cause = " ".join(str(error).split()).rstrip(".") or "it needs too much memory"
        where = f" in {Path(xacro.filestack[-1]).name}" if len(xacro.filestack) > 1 else ""
        advice = (
            f"It includes {missing[0]}, which is missing. {files.advice_for(missing[0])}"
            if missing
            else "Correct that."
        )
        raise InvalidRobot(f"its xacro cannot be expanded{where}: {cause}. {advice}") from None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    if len(text) > limits.MAX_XML_BYTES:
        raise InvalidRobot(f"it expands to over {limits.MAX_XML_BYTES // limits.MIB} MiB. Make the model smaller.")
    for path in missing:
        files.notices.add(f"It is read without {{}}, which it includes but is missing. {files.advice_for(path)}", path)
    return _Expanded(text, document.label)
