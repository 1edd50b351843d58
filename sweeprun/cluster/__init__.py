"""The Dask backend: it carries a job to another machine's local backend, and the job's files back.

In the launcher, `backend` picks a worker and a `link` talks to it. There, `agent` runs a `session` for each launch.
"""

from importlib.util import find_spec

from sweeprun.errors import UsageError
from sweeprun.machine.jobs import Backend


def connect(cluster: object, *, jobs: int | None = None, lease: bool = True) -> Backend:
    """`cluster` is a scheduler's address, a scheduler file, or a Dask Client or cluster, which stays open."""
    if find_spec("distributed") is None:
        raise UsageError('--cluster needs Dask. In sweeprun\'s source folder, run: pip install ".[dask]"')
    from sweeprun.cluster.backend import ClusterBackend

    return ClusterBackend(cluster, jobs=jobs, lease=lease)
