"""Turns a user's text file in any common encoding into UTF-8."""

import codecs
import re

_DECLARED = re.compile(rb"""(\s*<\?xml[^>]*?encoding\s*=\s*["'])([\w.:-]+)""")
# A free guess among all code pages would turn one accent in a comment into another alphabet, and another digest.
_UNDECLARED = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def to_utf8(data: bytes) -> bytes:
    """The same lines in UTF-8. Data that is UTF-8 already comes back untouched, whatever it declares."""
    # UTF-16 without a mark is valid UTF-8 too, but every other byte of its ASCII is zero.
    if data[:4].count(0) < 2 and data.decode(errors="ignore").encode() == data:
        return data
    import chardet
    from chardet.registry import lookup_encoding

    data = data.removeprefix(codecs.BOM_UTF8)
    declared = _DECLARED.match(data)
    likely = filter(None, (*_UNDECLARED, declared and lookup_encoding(declared[2].decode())))
    found = chardet.detect(data, max_bytes=len(data), include_encodings=likely, no_match_encoding=None)
    converted = data.decode(found["encoding"] or "latin-1", "replace").encode("utf-8", "replace")
    declared = _DECLARED.match(converted)
    return declared[1] + b"UTF-8" + converted[declared.end() :] if declared else converted
