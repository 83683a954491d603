# shellcheck shell=bash
# What slurm.sbatch does: the deadline, the launcher, and requeueing.
# shellcheck source=scripts/jobs/chain.sh
source "$(dirname "${BASH_SOURCE[0]}")/chain.sh"

# One member of a job array has the whole array's number as its id.
JOB=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
# A requeued job keeps its id, its arguments and its variables. So what it must learn from the last one lies beside its
# log: a link to the first job's copy of the config, and the count of storage faults while there are any.
CONFIG_LINK=slurm-$SLURM_JOB_ID.yaml
FAULTS_FILE=slurm-$SLURM_JOB_ID.storage-faults

ask_end_time() (
  unset "${!SQUEUE_@}" # a user's filters could hide the job
  SLURM_TIME_FORMAT=%s squeue --noheader --jobs "$JOB" --format %e
)

find_deadline() {
  local end=${SLURM_JOB_END_TIME:-} # which exists from Slurm 23.02
  [[ -n $end ]] || end=$(retry ask_end_time) || true
  if [[ $end =~ ^[1-9][0-9]*$ ]]; then
    DEADLINE=$end
  elif [[ $end != NONE && $end != UNLIMITED ]]; then
    echo "warning: squeue gave '$end' for this job's end, so the run cannot pause before it. Pass --time-limit" >&2
  fi
}

# choose_launcher RANKS: srun must speak the MPI's own start-up protocol, or every rank would be a job of one.
choose_launcher() {
  # Without --export, a job submitted with --export=NONE would hide its modules from the ranks.
  LAUNCH_WITH=(srun --kill-on-bad-exit=1 --export=ALL --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}")
  case $("$PROGRAM" --version) in
    *"Open MPI"*)
      if [[ $(srun --mpi=list 2>&1) == *pmix* ]]; then
        LAUNCH_WITH+=(--mpi=pmix)
      else
        LAUNCH_WITH=(mpiexec -np "$1" --bind-to none)
      fi
      ;;
    *CRAY*) ;;
    *) LAUNCH_WITH+=(--mpi=pmi2) ;;
  esac
}

read_storage_faults() {
  local count
  STORAGE_FAULTS=0
  ((IS_RERUN)) && [[ -e $FAULTS_FILE ]] || return 0
  count=$(cat -- "$FAULTS_FILE") || true
  if [[ $count =~ ^[0-9]+$ ]]; then STORAGE_FAULTS=$count; else STORAGE_FAULTS=$SLURM_RESTART_COUNT; fi
}

requeue() {
  if ((STORAGE_FAULTS == 0)); then
    rm -f -- "$FAULTS_FILE" || true
  elif ! echo "$STORAGE_FAULTS" >"$FAULTS_FILE"; then
    # The faults cannot be counted, so every restart counts as one.
    ((${SLURM_RESTART_COUNT:-0} < MOST_STORAGE_FAULTS)) || return 1
  fi
  scontrol requeue "$JOB"
}

# train_under_slurm CONFIG [KEY=VALUE ...]
train_under_slurm() {
  (($# > 0)) || die "no config was given. Submit with sbatch scripts/jobs/slurm.sbatch CONFIG"
  if [[ -e $CONFIG_LINK && $(readlink -- "$CONFIG_LINK") != */jobs/* ]]; then
    die "this job needs the name $PWD/$CONFIG_LINK, which another file has. Submit it again, under a new job id"
  fi
  IS_RERUN=$((${SLURM_RESTART_COUNT:-0} > 0))
  if ((IS_RERUN)) && [[ -L $CONFIG_LINK ]]; then set -- "$CONFIG_LINK" "${@:2}"; fi
  read_storage_faults
  open_run "$SLURM_JOB_ID" "$@"
  if ((IS_OPEN)) && [[ ! $CONFIG_LINK -ef $CONFIG ]]; then
    ln -sfn -- "$CONFIG" "$CONFIG_LINK" ||
      die "$PWD cannot be written to. Submit from another folder, with BERT_HOME set"
  fi
  local ranks=${SLURM_NTASKS:-$((SLURM_JOB_NUM_NODES * ${SLURM_NTASKS_PER_NODE:-1}))}
  find_deadline
  choose_launcher "$ranks"
  train_and_chain requeue \
    "${LAUNCH_WITH[@]}" "$PROGRAM" "$CONFIG" "${@:2}" --expect-ranks "$ranks" ${DEADLINE:+--deadline "$DEADLINE"}
}
