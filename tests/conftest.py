import os
import secrets

import pytest

from sweeprun.machine.interpreter import THREAD_VARIABLES
from tests.support import Cli

# As in a run's own process, and before any test imports torch.
os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))


@pytest.fixture(autouse=True, scope="session")
def _own_leases():
    """Tests neither wait for a real sweep on this host nor hold one up."""
    os.environ["SWEEPRUN_LEASE_NAMESPACE"] = f"sweeprun-test-{secrets.token_hex(4)}"


@pytest.fixture
def cli(tmp_path):
    """The real command, run in an empty folder."""
    with Cli(tmp_path) as command:
        yield command
