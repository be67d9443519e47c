#!/usr/bin/env bash
#SBATCH --job-name=ctdist-realfake
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#
# sbatch [SBATCH FLAGS] slurm/realfake.sh [--launch FILE] [OPTIONS OF ctdist realfake]
trap '' USR1
PATH=$PATH:.venv/bin exec ctdist slurm realfake "$@"
