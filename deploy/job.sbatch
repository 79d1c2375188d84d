#!/usr/bin/env bash
#SBATCH --job-name=traced
#SBATCH --ntasks=4
#SBATCH --time=00:10:00
#
# Traces a program on all of a job's nodes, and leaves a report: sbatch deploy/job.sbatch ./app ARGUMENTS
# To watch it while it runs, also give addresses that the nodes reach:
#   RANKSPAN_ENDPOINT=http://collector:4318 RANKSPAN_GRAFANA=http://grafana:3000 sbatch ...
set -u

# It must be on a file system that all nodes share.
out="rankspan-$SLURM_JOB_ID"

srun rankspan run --out "$out" -- "${@:?name the program}"
status=$?

# A job that failed has most to tell.
rankspan report "$out" --html "$out.html"
exit "$status"
