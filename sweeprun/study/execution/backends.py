"""Choosing the backend that a sweep's jobs go to, and checking that they can run there."""

from collections.abc import Sequence
from importlib.util import find_spec

from sweeprun.errors import UsageError
from sweeprun.machine.jobs import Backend
from sweeprun.machine.local import LocalBackend
from sweeprun.machine.topology import read_topology
from sweeprun.settings import Options, Settings


def make_backend(options: Options) -> Backend:
    if options.cluster is None:
        return LocalBackend(read_topology(options.cpus), jobs=options.jobs, lease=options.lease)
    from sweeprun.cluster import connect  # the one-machine path never imports Dask

    return connect(options.cluster, jobs=options.jobs, lease=options.lease)


def require_fit(every: Sequence[Settings], options: Options, backend: Backend) -> None:
    cores, usable = max((settings.cores_per_job for settings in every), default=1), backend.capacity().cores
    if options.cluster is None and cores > usable:
        raise UsageError(f"--cores-per-job {cores} is more than the {usable} usable here.")
    if any(settings.tensorboard for settings in every) and not find_spec("tensorboard"):
        raise UsageError("--tensorboard needs TensorBoard: pip install tensorboard")
