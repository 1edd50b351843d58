"""Comparing with a release, which a later one may add to and not otherwise change."""

import math


def departures(now, released, tolerance=1e-9, where=""):
    """A line for each value that is gone or has changed. A dict may have gained keys."""
    if isinstance(released, dict) and isinstance(now, dict):
        gone = [f"{where}.{key} is gone" for key in released if key not in now]
        kept = [key for key in released if key in now]
        return gone + [
            line for key in kept for line in departures(now[key], released[key], tolerance, f"{where}.{key}")
        ]
    if isinstance(released, list) and isinstance(now, list | tuple) and len(now) == len(released):
        pairs = enumerate(zip(now, released, strict=True))
        return [line for index, pair in pairs for line in departures(*pair, tolerance, f"{where}[{index}]")]
    if isinstance(released, float) and isinstance(now, float):
        is_same = math.isclose(now, released, rel_tol=tolerance, abs_tol=tolerance)
    else:
        is_same = now == released and isinstance(now, bool) == isinstance(released, bool)
    return [] if is_same else [f"{where} is {now!r}, and was {released!r}"]
