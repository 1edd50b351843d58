"""The Dask backend: it carries a job to another machine's local backend, and the job's files back.

In the launcher, `backend` picks a worker, `connection` holds the Dask client, and a `link` talks to each
worker. On a worker, `agent` is the task that a link starts, and it opens a `session` at the worker's `worker_host`.
"""

from importlib.util import find_spec

from sweeprun.errors import UsageError
from sweeprun.machine.jobs import Backend


def connect(cluster: object, *, jobs: int | None = None, lease: bool = True) -> Backend:
    """`cluster` is a scheduler's address, a scheduler file, or a Dask Client or cluster, which stays open."""
    if find_spec("distributed") is None:
        raise UsageError('--cluster needs Dask. In sweeprun\'s source folder, run: pip install ".[dask]"')
    from sweeprun.cluster.backend import ClusterBackend
    from sweeprun.cluster.target import find_target

    return ClusterBackend(find_target(cluster), jobs=jobs, lease=lease)
