"""Reasons are cached by digest, and one digest can stand for many paths: they name files by placeholder."""

import re
from collections.abc import Mapping

_PREFIX = "<snapshot>/"


def placeholder(snapshot_path: str) -> str:
    return _PREFIX + snapshot_path


def in_users_terms(reason: str, origins: Mapping[str, str]) -> str:
    """The reason with the user's own paths in place of the placeholders."""
    if _PREFIX not in reason or not origins:
        return reason
    longest_first = "|".join(re.escape(path) for path in sorted(origins, key=len, reverse=True))
    return re.sub(f"{_PREFIX}({longest_first})", lambda match: origins[match[1]], reason)
