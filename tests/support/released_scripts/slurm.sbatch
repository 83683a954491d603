#!/usr/bin/env bash
# Trains under Slurm, and requeues itself until the run is finished. From the checkout:
#   sbatch scripts/jobs/slurm.sbatch configs/bert-large-lamb.yaml [KEY=VALUE ...]
# Keep the tasks per node equal to the GPUs. --gpus-per-task would hide the peers that NVLink needs.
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
# shellcheck source=scripts/jobs/chain.sh
source "${BERT_HOME:-.}/scripts/jobs/chain.sh"
(($# > 0)) || die "no config was given. Submit with sbatch scripts/jobs/slurm.sbatch CONFIG"

# A requeued job keeps its id and its arguments, so this link leads it to the first job's copy of the config.
link=slurm-$SLURM_JOB_ID.yaml
if ((${SLURM_RESTART_COUNT:-0} > 0)) && [[ -e $link ]]; then set -- "$link" "${@:2}"; fi
open_run "$SLURM_JOB_ID" "$@"
ln -sfn -- "$CONFIG" "$link"

# The variable exists from Slurm 23.02.
deadline=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs "$SLURM_JOB_ID" --format %e)}
ranks=${SLURM_NTASKS:-$((SLURM_JOB_NUM_NODES * SLURM_NTASKS_PER_NODE))}

# srun must speak the MPI's own start-up protocol, or every rank would be a job of one.
launcher=(srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}")
protocols=$(srun --mpi=list 2>&1)
case $("$PROGRAM" --version) in
  *"Open MPI"*)
    if [[ $protocols == *pmix* ]]; then launcher+=(--mpi=pmix); else launcher=(mpiexec -np "$ranks" --bind-to none); fi
    ;;
  *CRAY*) ;;
  *) launcher+=(--mpi=pmi2) ;;
esac

# shellcheck disable=SC2317  # train_and_chain calls it
requeue() { scontrol requeue "$SLURM_JOB_ID"; }
train_and_chain requeue "${launcher[@]}" "$PROGRAM" "$CONFIG" "${@:2}" --expect-ranks "$ranks" --deadline "$deadline"
