#!/usr/bin/env bash
# Trains under Slurm, and requeues itself until the run is finished. From the checkout:
#   sbatch scripts/jobs/slurm.sbatch configs/bert-large-lamb.yaml [KEY=VALUE ...]
# Keep the tasks per node equal to the GPUs. --gpus-per-task would hide the peers that NVLink needs.
# Do not add --signal: a signal pauses the run and ends the chain.
#SBATCH --job-name=bert-pretrain
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=06:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Load here the modules that the program was built with.

set -euo pipefail
# shellcheck source=scripts/jobs/slurm.sh
source "${BERT_HOME:-.}/scripts/jobs/slurm.sh"
train_under_slurm "$@"
