#!/bin/bash
# One sweep as a Slurm job array. Each task trains its share of the runs into one shared folder.
#
#   sbatch --array=0-9 jobs/slurm_array.sbatch robots/*.xml --steps 1M --out runs
#
# The arguments go to `sweeprun launch`, and options before the script's name override the lines below.
# Submit it where `sweeprun` is on the PATH. To repeat task 3 of 10 alone: SHARDS=10 sbatch --array=3 ...
#
#SBATCH --job-name=sweeprun
#SBATCH --array=0-3
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=sweeprun-%A_%a.log

set -u

if [[ -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
    echo "This script is a job array. Start it with sbatch." >&2
    exit 2
fi
if [[ -z ${SHARDS:-} ]] && ((SLURM_ARRAY_TASK_MAX != SLURM_ARRAY_TASK_COUNT - 1)); then
    echo "--array must count from 0 without gaps, as in 0-9. To run some shards only, set SHARDS to their total." >&2
    exit 2
fi

# In the background, because bash runs no trap while it waits for a foreground command.
# --jobs matters where Slurm does not confine a job to its CPUs.
sweeprun launch --jobs "${SLURM_CPUS_PER_TASK:-1}" "$@" --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}" &
launcher=$!

# SIGTERM makes every run save a checkpoint. scancel and preemption send it too, but must not requeue from here.
out_of_time=false
trap 'out_of_time=true; kill -TERM "$launcher" 2>/dev/null' USR1
trap 'kill -TERM "$launcher" 2>/dev/null' TERM

# A signal ends the wait early, so wait again until the launcher has really gone.
while kill -0 "$launcher" 2>/dev/null; do
    wait "$launcher"
done
wait "$launcher"
status=$?

if $out_of_time && ((status == 143)); then
    echo "The time limit is near. Requeueing, to continue from the checkpoints." >&2
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
