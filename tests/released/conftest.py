import pytest

from sweeprun import provenance


@pytest.fixture(scope="module")
def released_libraries():
    """Ids hash these versions, so the pinned ones are compared as if nothing else had been upgraded."""
    with pytest.MonkeyPatch.context() as patch:
        for name, version in {"mujoco": "4.2.0", "gymnasium": "1.4.0", "stable-baselines3": "2.9.2"}.items():
            patch.setitem(provenance.deciding_versions(), name, version)
        yield
