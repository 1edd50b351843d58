"""A sweep on Slurm nodes that dask-jobqueue asks for. It needs `pip install ".[dask]" dask-jobqueue`.

    python jobs/slurm_dask.py robots --nodes 8 --cores 64 --interface ib0

Run it on a machine that the nodes can reach, such as the login node. Only that machine needs the robots.
"""

import argparse
import sys

from dask_jobqueue import SLURMCluster

import sweeprun


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("robots", help="a folder of robots, or a quoted glob")
    parser.add_argument("--interface", required=True, help="the cluster's private network, such as ib0")
    parser.add_argument("--nodes", type=int, default=4, help="Slurm jobs to keep going")
    parser.add_argument("--cores", type=int, default=16, help="for each job")
    parser.add_argument("--memory", default="8GB", help="for each job")
    parser.add_argument("--walltime", default="04:00:00", help="for each job")
    parser.add_argument("--partition")
    parser.add_argument("--steps", default="1M")
    parser.add_argument("--out", default="runs")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    with SLURMCluster(
        cores=arguments.cores,
        processes=1,  # one worker drives all of a job's cores
        memory=arguments.memory,
        walltime=arguments.walltime,
        queue=arguments.partition,
        interface=arguments.interface,
        local_directory="${TMPDIR:-/tmp}",
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard"],
    ) as cluster:
        # Unlike `scale`, this replaces a job that reaches its time limit.
        cluster.adapt(minimum_jobs=arguments.nodes, maximum_jobs=arguments.nodes)
        results = sweeprun.launch(arguments.robots, steps=arguments.steps, out=arguments.out, cluster=cluster)
    for result in results:
        print(result.name, result.status, result.eprewmean)


if __name__ == "__main__":
    try:
        main()
    except sweeprun.SweeprunError as error:
        sys.exit(f"error: {error}")
