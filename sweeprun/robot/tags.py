"""The tags that a robot's file carries in a comment at its end, as `sweeprun variants` writes them."""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

_COMMENT = re.compile(rb"<!-- sweeprun tags: (\{.*\}) -->\s*$")
_LONGEST = 16_384


def with_tags(xml: bytes, tags: Mapping[str, Any]) -> bytes:
    text = json.dumps(tags).replace("--", "-\\u002d")  # which a comment may not hold
    return _COMMENT.sub(b"", xml).rstrip() + f"\n<!-- sweeprun tags: {text} -->\n".encode()


def tags_in(path: str) -> dict[str, Any]:
    """What is wrong with the file is said when it is read as a robot."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                file.seek(max(0, os.path.getsize(path) - _LONGEST))
                return dict(json.loads(found[1])) if (found := _COMMENT.search(file.read())) else {}
    return {}
