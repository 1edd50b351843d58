"""Turns XML in any common encoding into the UTF-8 that MuJoCo reads."""

import codecs
import re
from contextlib import suppress

_DECLARED = re.compile(rb"""(\s*<\?xml[^>]*?encoding\s*=\s*["'])([\w.:-]+)""")
# UTF-32 comes first, because its little-endian marks begin with those of UTF-16.
_WIDE_ENCODINGS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def to_utf8(data: bytes) -> bytes:
    """The same lines in UTF-8. Data that is UTF-8 already comes back untouched, whatever it declares."""
    encoding = _wide_encoding(data)
    if encoding:
        text = data.decode(encoding, "replace")
    elif _is_utf8(data):
        return data
    else:
        text = _decode_narrow(data.removeprefix(codecs.BOM_UTF8))
    converted = text.encode("utf-8", "replace")
    declared = _DECLARED.match(converted)
    return declared[1] + b"UTF-8" + converted[declared.end() :] if declared else converted


def _wide_encoding(data: bytes) -> str | None:
    for marks, encoding in _WIDE_ENCODINGS:
        if data.startswith(marks):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of its first two characters, which are ASCII.
    if len(data) >= 4:
        if data[0] and data[2] and not data[1] and not data[3]:
            return "utf-16-le"
        if data[1] and data[3] and not data[0] and not data[2]:
            return "utf-16-be"
    return None


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _decode_narrow(data: bytes) -> str:
    declared = _DECLARED.match(data)
    for encoding in [declared[2].decode(), "cp1252"] if declared else ["cp1252"]:
        with suppress(LookupError, ValueError):
            text = data.decode(encoding)
            if text.lstrip().startswith("<"):
                return text
    return data.decode("latin-1")
