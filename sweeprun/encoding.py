"""A user's text file, in whatever encoding it was saved."""

import re

_DECLARATION = re.compile(r"""\A(\s*<\?xml[^>]*?encoding\s*=\s*["']|(?:#.*\n)?#.*?coding[:=][ \t]*)[\w.:-]+""")


def to_text(data: bytes) -> str:
    import chardet  # slow to import

    # It names no encoding for what is no text, and the file's parser then says so.
    return data.decode(chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8", "replace")


def to_utf8(data: bytes) -> bytes:
    """For a copy that MuJoCo or Python will read: XML or source that was in another encoding now declares UTF-8."""
    text = to_text(data)
    return data if text.encode() == data else _DECLARATION.sub(r"\1UTF-8", text).encode()
