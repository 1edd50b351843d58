"""Paths as MJCF writes them."""

import posixpath
import re

_DRIVE = re.compile(r"[A-Za-z]:/")


def address_of(*parts: str) -> str:
    """Joins paths as MuJoCo does: either slash will do, and `..` is resolved in the text alone."""
    address = ""
    for part in parts:
        part = part.replace("\\", "/")
        address = part if is_absolute(part) else posixpath.join(address, part)
    return posixpath.normpath(address)


def is_absolute(address: str) -> bool:
    return address.startswith("/") or bool(_DRIVE.match(address))
