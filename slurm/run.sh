#!/usr/bin/env bash
#SBATCH --job-name=ctdist-run
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#
# sbatch [SBATCH FLAGS] slurm/run.sh [--launch FILE] [OPTIONS OF ctdist run]
trap '' USR1
PATH=$PATH:.venv/bin exec ctdist slurm run "$@"
