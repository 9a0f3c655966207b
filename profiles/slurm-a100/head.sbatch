#!/bin/bash
# Submits the head process itself, for runs that outlive a login. From the study's folder, with the environment active:
#   sbatch profiles/slurm-a100/head.sbatch [Snakemake's arguments]
# For another partition or an account, put --partition=... or --account=... before the script's name.
#SBATCH --job-name=routeprobe
#SBATCH --time=24:00:00
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --output=routeprobe-head-%j.log
set -euo pipefail

# The study's jobs would inherit this job's CPUs and memory, and srun refuses the mix.
for variable in $(compgen -e | grep -E '^(SLURM|SRUN)_' | grep -vx SLURM_CONF); do
  unset "$variable"
done
[ ! -x .venv/bin/routeprobe ] || PATH=$PWD/.venv/bin:$PATH
exec routeprobe run --profile slurm-a100 "$@"
