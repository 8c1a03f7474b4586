#!/bin/bash
# heat.c under Slurm. Build it first (mpicc -O3 heat.c -o heat -lm), then: sbatch job.sbatch
#SBATCH --job-name=heat
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=32
#SBATCH --time=00:10:00
set -euo pipefail

# Load your site's MPI here. oxcoll builds its glue with that MPI's mpicc on first use, and keeps it in ~/.cache/oxcoll,
# which the compute nodes must be able to read.

# One report for the job; %j becomes its id.
export OXCOLL_REPORT=oxcoll-%j.json
# Stop at start-up if the adapter is unusable, instead of running slowly.
export OXCOLL_OFFLOAD=expect

oxcoll run srun ./heat 8192 100
