#!/bin/bash -l
#SBATCH --ntasks=2
#SBATCH --time=10
# Usage: sbatch job.sbatch PROGRAM [ARGS...]
# Load your MPI's module first, and `module use PREFIX/share/modulefiles`.
set -e

module load "${MODULE:-oxcoll}"
export OXCOLL_REPORT=oxcoll-%j.json
srun "$@"
