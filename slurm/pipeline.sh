#!/usr/bin/env bash
# Submits real/fake training, and after it a job array of refinement restarts. Run it on the login node:
#
# slurm/pipeline.sh [SBATCH FLAGS] -- [--restarts N] [--launch FILE] OPTIONS OF ctdist run
PATH=$PATH:.venv/bin exec ctdist slurm pipeline "$@"
