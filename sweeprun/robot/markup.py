"""XML that can be edited in place, so that untouched text and every line number stay as they were.

The standard parsers keep no positions, and they reject files that MuJoCo reads: `--` in a comment,
a bare `&`, blank lines before the declaration.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from sweeprun.errors import InvalidRobot
from sweeprun.robot import limits

_NAME = r"""[^\s<>/=!?"']++"""
_VALUE = r"""(?:"[^"]*+"|'[^']*+')"""
# The empty last branch makes the first stray "<" a match, which keeps the scan linear.
_TOKEN = re.compile(
    rf"""<(?:\s*+(/?)({_NAME})((?:\s*+{_NAME}\s*+=\s*+{_VALUE})*+)\s*+(/?)>"""
    r"""|!--.*?-->|!\[CDATA\[.*?\]\]>|\?.*?\?>|!(?!--|\[CDATA\[)[^>]*+>|)""",
    re.DOTALL | re.ASCII,
)
_ATTRIBUTE = re.compile(rf"\s*+({_NAME})\s*+=\s*+({_VALUE})", re.ASCII)
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_NAMED_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", '"': "&quot;", "\n": "&#10;", "\r": "&#13;"})
_BLANK = " \t\r\n\ufeff"
_LONGEST_QUOTE = 80


class Element:
    """One element. `get` sees earlier edits; `describe` always speaks of the text as it was written."""

    __slots__ = ("_attributes", "_token", "children", "document", "end", "tag")

    def __init__(self, document: Document, token: re.Match[str], tag: str) -> None:
        self.document = document
        self.tag = tag
        self.children: list[Element] = []
        self.end = token.end()
        self._token = token
        self._attributes: dict[str, str] | None = None

    @property
    def start(self) -> int:
        return self._token.start()

    @property
    def attributes(self) -> dict[str, str]:
        # Parsed on demand: for most elements nobody ever asks.
        if self._attributes is None:
            pairs = _ATTRIBUTE.findall(self._token[3])
            self._attributes = {name: _unescape(quoted[1:-1]) for name, quoted in pairs}
        return self._attributes

    def get(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default)

    def set(self, name: str, value: str) -> None:
        if self.attributes.get(name) != value:
            self.attributes[name] = value
            self.document.edited.add(self)

    def unset(self, *names: str) -> None:
        for name in names:
            if self.attributes.pop(name, None) is not None:
                self.document.edited.add(self)

    def replace_with(self, text: str) -> None:
        self.document.replace(self.start, self.end, text)

    def find(self, *tags: str) -> list[Element]:
        """The children with one of these tags."""
        return [child for child in self.children if child.tag in tags]

    def walk(self) -> Iterator[Element]:
        """This element and all below it, in document order."""
        pending = [self]
        while pending:
            element = pending.pop()
            yield element
            if element.children:
                pending += element.children[::-1]

    def describe(self, attribute: str | None = None) -> str:
        """For a message: `arm.xml, line 7: <geom name="hand" size="big">`."""
        written = {match[1]: match for match in self._written_attributes()}
        position = written[attribute].start(1) if attribute in written else self.start
        shown = [name for name in dict.fromkeys(("name", attribute)) if name in written]
        quoted = "".join(f' {name}="{_abridged(written[name][2][1:-1])}"' for name in shown)
        return f"{self.document.place(position)}: <{_abridged(self.tag)}{quoted}>"

    def edited_attributes(self) -> tuple[int, int, str]:
        """The span of the attributes in the document, and their text with the edits made."""
        pieces = []
        added = dict(self.attributes)
        for match in self._written_attributes():
            name, quoted = match.groups()
            value = added.pop(name, self.attributes.get(name))
            if value is None:
                pieces.append(line_breaks(match[0]))
            elif value == _unescape(quoted[1:-1]):
                pieces.append(match[0])
            else:
                pieces.append(f'{match[0].removesuffix(quoted)}"{value.translate(_ESCAPES)}"{line_breaks(quoted)}')
        pieces += [f' {name}="{value.translate(_ESCAPES)}"' for name, value in added.items()]
        return *self._token.span(3), "".join(pieces)

    def inner_span(self) -> tuple[int, int]:
        """Where the text between the start and end tags lies."""
        start = self._token.end()
        return start, max(start, self.document.text.rfind("<", start, self.end))

    def _written_attributes(self) -> Iterator[re.Match[str]]:
        return _ATTRIBUTE.finditer(self.document.text, *self._token.span(3))


class Document:
    """One XML file, called `label` in messages. Text that is not well formed raises InvalidRobot."""

    def __init__(self, text: str, label: str) -> None:
        self.text = text
        self.label = label
        self.edited: set[Element] = set()
        self.elements: list[Element] = []
        self.stray_end_tags: list[tuple[int, int]] = []  # spans after the root's end, which MuJoCo ignores
        self._replacements: list[tuple[int, int, str]] = []
        self._parse()
        self.root = self.elements[0]

    @property
    def changed(self) -> bool:
        return bool(self.edited or self._replacements)

    def place(self, position: int) -> str:
        return f"{self.label}, line {len(_LINE_BREAK.findall(self.text, 0, position)) + 1}"

    def replace(self, start: int, end: int, text: str) -> None:
        self._replacements.append((start, end, text))

    def render(self, start: int = 0, end: int | None = None) -> str:
        """The text, or a span of it, with the edits made."""
        end = len(self.text) if end is None else end
        pieces = []
        for first, last, text in sorted(self._replacements + [e.edited_attributes() for e in self.edited]):
            if start <= first and last <= end:
                pieces += [self.text[start:first], text]
                start = last
        return "".join(pieces) + self.text[start:end]

    def _parse(self) -> None:
        # MuJoCo, too, reads no further than the first NUL.
        text = self.text.partition("\0")[0]
        if not text.strip(_BLANK):
            what = "is not XML text" if self.text.strip(_BLANK + "\0") else "is empty"
            raise InvalidRobot(f"{self.label}: the file {what}. Write an MJCF model to it.")
        elements = self.elements
        open_elements: list[Element] = []
        for token in _TOKEN.finditer(text):
            closing, tag, _, self_closing = token.groups()
            if tag is None:
                self._pass_over(token)
            elif closing and elements and not open_elements:
                self.stray_end_tags.append(token.span())
            elif closing:
                if not open_elements or open_elements[-1].tag != tag:
                    raise self._mismatch(token, open_elements)
                open_elements.pop().end = token.end()
            else:
                element = Element(self, token, tag)
                if open_elements:
                    open_elements[-1].children.append(element)
                elif elements:
                    return  # MuJoCo, too, reads the first root alone
                elements.append(element)
                if not self_closing:
                    open_elements.append(element)
                if len(open_elements) > limits.MAX_ELEMENT_DEPTH or len(elements) > limits.MAX_ELEMENTS:
                    raise self._too_big(token)
        if open_elements:
            raise InvalidRobot(
                f"{open_elements[-1].describe()} is never closed. It looks half-written: write it again."
            )
        if not elements:
            raise InvalidRobot(f"{self.label}: the file holds no XML element. Write an MJCF model to it.")

    def _pass_over(self, token: re.Match[str]) -> None:
        """Deals with all that is no tag: comments, declarations and stray brackets."""
        start, markup = token.start(), token[0]
        if markup == "<":
            excerpt = _abridged(_LINE_BREAK.split(self.text[start : start + 2 * _LONGEST_QUOTE])[0])
            if self.text.find(">", start) < 0:
                raise self._fault(start, f"the file ends inside `{excerpt}`. It looks half-written: write it again.")
            raise self._fault(start, f"`{excerpt}` is not well-formed XML. Check its quotes and brackets.")
        if markup.startswith("<?") and not self._only_blanks_before(start):
            # MuJoCo rejects a declaration below a licence header, though it would only have ignored it.
            self.replace(start, token.end(), line_breaks(markup))
        elif (entity := re.search(r"<!ENTITY\s+(\S+)", markup)) and markup[2] != "-" and f"&{entity[1]};" in self.text:
            raise self._fault(start, "XML entities are never expanded. Write their values out in full.")

    def _only_blanks_before(self, position: int) -> bool:
        return self.text.find("<") == position and not self.text[:position].strip(_BLANK)

    def _mismatch(self, token: re.Match[str], open_elements: list[Element]) -> InvalidRobot:
        if open_elements:
            return InvalidRobot(
                f"{open_elements[-1].describe()} is still open at the </{_abridged(token[2])}> in "
                f"{self.place(token.start())}. Give each element its own end tag."
            )
        return self._fault(token.start(), f"</{_abridged(token[2])}> closes nothing. Remove it.")

    def _too_big(self, token: re.Match[str]) -> InvalidRobot:
        if len(self.elements) > limits.MAX_ELEMENTS:
            excess = f"there are more than {limits.MAX_ELEMENTS:,} elements"
        else:
            excess = f"elements are nested more than {limits.MAX_ELEMENT_DEPTH} deep"
        return self._fault(token.start(), f"{excess}, which is the limit. Make the model smaller.")

    def _fault(self, position: int, problem: str) -> InvalidRobot:
        return InvalidRobot(f"{self.place(position)}: {problem}")


def line_breaks(text: str) -> str:
    """What must stay of deleted text for the lines below it to keep their numbers."""
    return "".join(_LINE_BREAK.findall(text))


def _unescape(value: str) -> str:
    return _ENTITY.sub(_character, value) if "&" in value else value


def _character(entity: re.Match[str]) -> str:
    name = entity[1]
    if name in _NAMED_ENTITIES:
        return _NAMED_ENTITIES[name]
    code = int(name[2:], 16) if name[1] == "x" else int(name[1:])
    return chr(code) if 0 < code < 0xD800 or 0xE000 <= code <= 0x10FFFF else entity[0]


def _abridged(text: str) -> str:
    text = "".join(c if c.isprintable() else " " for c in text[: _LONGEST_QUOTE + 1])
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
