#!/usr/bin/env bash
#SBATCH --job-name=ctdist-rnng
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#
# sbatch [SBATCH FLAGS] slurm/rnng.sh [--launch FILE] [OPTIONS OF ctdist rnng]
trap '' USR1
PATH=$PATH:.venv/bin exec ctdist slurm rnng "$@"
