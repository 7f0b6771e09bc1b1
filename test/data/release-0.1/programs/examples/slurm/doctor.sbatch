#!/bin/bash
# Run this first, with the resources of the real job.
#SBATCH --job-name=gossip-doctor
#SBATCH --nodes=2
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=2
#SBATCH --time=00:05:00

srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" gossip doctor
