"""The versions that a result depends on, read without importing the libraries."""

import platform
from functools import cache
from importlib import metadata

from sweeprun.version import __version__

# Raise this when a change gives any run another result, so that a launch does not reuse the old one.
NUMERICS = 4
# And this when the checks would find something else.
CHECKS = 7

_DECIDING = ("mujoco", "gymnasium", "stable-baselines3")


def _version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"


@cache
def deciding_versions() -> dict[str, str]:
    """Those that go into a run's id."""
    return {**{package: _version_of(package) for package in _DECIDING}, "sweeprun-numerics": str(NUMERICS)}


@cache
def installed_versions() -> dict[str, str]:
    return {
        "sweeprun": __version__,
        **deciding_versions(),
        **{package: _version_of(package) for package in ("torch", "numpy", "numba", "scipy")},
        "python": platform.python_version(),
        "architecture": platform.machine(),
    }
