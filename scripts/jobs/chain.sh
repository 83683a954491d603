# shellcheck shell=bash
# Shared by the job scripts: one job of a run that needs several, and whether another should follow.
# Users' copies of the job scripts, and jobs that wait in a queue, call open_run and train_and_chain: keep their forms.
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
# shellcheck source=scripts/jobs/signals.sh
source "$(dirname "${BASH_SOURCE[0]}")/signals.sh"

PROGRAM=$BUILD_DIR/bin/bert_pretrain
DEADLINE='' # a Unix time, if it is known
IS_RERUN=0 # whether the scheduler has run this very job before
IS_OPEN=0
# Whether an earlier job of the chain started this one. A PBS job hands on BERT_STORAGE_FAULTS, even when it is 0.
is_follower() { ((IS_RERUN || ${SLURM_RESTART_COUNT:-0} > 0)) || [[ -n ${BERT_STORAGE_FAULTS:-} ]]; }
MOST_STORAGE_FAULTS=3
# How many jobs in a row met a storage fault and saved nothing. The scheduler's script hands this on. For one that does
# not, every restart counts.
STORAGE_FAULTS=${SLURM_RESTART_COUNT:-0}

# When Open MPI 4's mpiexec gets SIGTERM, it waits this long, signals the ranks, waits again and kills them. Both waits
# fit in PBS's 10 s. Open MPI 5 has no such setting.
export OMPI_MCA_odls_base_sigkill_timeout=${OMPI_MCA_odls_base_sigkill_timeout:-4}
catch_signals

# retry COMMAND...: for a scheduler or a file system that does not answer just now. A signal ends the attempts.
retry() {
  local seconds
  for seconds in 2 4 8 16; do
    "$@" && return
    [[ -z $SIGNAL ]] || return 1
    echo "Trying again in $seconds s." >&2
    sleep "$seconds" && [[ -z $SIGNAL ]] || return 1
  done
  "$@"
}

# copy_config JOB_ID FILE: prints the copy's path. Job ids come round again, so a name may be taken.
copy_config() {
  local folder copy number=1
  mkdir -p -- "$OUTPUT_DIR/jobs" && folder=$(realpath -- "$OUTPUT_DIR/jobs") || return
  copy=$folder/$1.yaml
  if [[ ${2%/*} -ef $folder ]] && is_follower; then
    copy=$2
  elif ((!IS_RERUN)) || [[ ! -f $copy ]]; then
    while [[ -e $copy || -L $copy ]]; do copy=$folder/$1-$((++number)).yaml; done
    cp -- "$2" "$copy" || { rm -f -- "$copy" && return 1; }
  fi
  echo "$copy"
}

# The first line of a copy that has become the resolved config. It names the file, so a copy of that copy does not count.
resolved_mark() { echo "# ${1##*/}: the config as run.json records it, with the chain's overrides."; }
is_resolved() { [[ $(head -n 1 -- "$1" 2>/dev/null) == "$(resolved_mark "$1")" ]]; }

# own_arguments WORD...: sets ARGUMENTS to the words that hold for this job. --accept-changes was meant for the first,
# and overrides cannot be applied twice: a second null would take another item from a list.
own_arguments() {
  local word before='' has_overrides=0
  ARGUMENTS=()
  if is_follower && is_resolved "$CONFIG"; then has_overrides=1; fi
  for word in "$@"; do
    if [[ $word == --accept-changes* ]] && is_follower; then
      :
    elif ((!has_overrides)) || [[ $word != [!-]*=* || $before == --branch-from ]]; then
      ARGUMENTS+=("$word")
    fi
    before=$word
  done
}

# Once the launch is on record, the copy becomes what that record says. If that fails, it stays as it is, and later jobs
# go on applying the overrides to it.
resolve_config() {
  [[ -n $STATE && -f $OUTPUT_DIR/run.json ]] && ! is_resolved "$CONFIG" || return 0
  { resolved_mark "$CONFIG" && "$PROGRAM" "$CONFIG" "${SETTINGS[@]}" --print-config; } >"$CONFIG.partial" &&
    mv -- "$CONFIG.partial" "$CONFIG" || rm -f -- "$CONFIG.partial" || true
}

# open_run JOB_ID CONFIG [KEY=VALUE ...]: sets OUTPUT_DIR, and sets CONFIG to a copy of the config there. A scheduler
# copies only the script, so later jobs would otherwise read whatever the file has since become.
# After a storage fault IS_OPEN stays 0, and train_and_chain goes straight to the next job.
open_run() {
  local job=$1 answer status=0
  shift
  [[ -x $PROGRAM ]] || die "$PROGRAM is missing. Run scripts/build.sh, or set BERT_BUILD_DIR"
  CONFIG=$(realpath --canonicalize-missing -- "$1")
  own_arguments "${@:2}"
  SETTINGS=("${ARGUMENTS[@]}")
  OUTPUT_DIR=$("$PROGRAM" "$1" "${SETTINGS[@]}" --print-output-dir) || status=$?
  ((status != 1)) || return 0
  ((status == 0)) || exit "$status"
  if answer=$(LC_ALL=C copy_config "$job" "$CONFIG" 2>&1); then
    CONFIG=$answer IS_OPEN=1
  elif [[ $answer == *Input/output* || $answer == *Stale* || $answer == *ransport\ endpoint* ]]; then
    echo "$answer" >&2
  else
    die "the config could not be copied to $OUTPUT_DIR/jobs ($answer). Choose another output_dir, or make room"
  fi
}

newest_checkpoint() {
  (cd -- "$OUTPUT_DIR" && compgen -G 'checkpoints/phase-*/global_step_[1-9]*' | sort -V | tail -n 1) || true
}

# is_later CHECKPOINT EARLIER
is_later() { [[ $1 != "$2" ]] && printf '%s\n' "$2" "$1" | sort -V -C; }

# Prints status.json and what tells one writing of it from the next. It fails if the file may exist, but cannot be read.
read_status() {
  local file=$OUTPUT_DIR/status.json text
  if text=$(LC_ALL=C cat -- "$file" 2>&1 && stat --format '%i %.9Y' -- "$file"); then
    echo "$text"
  elif [[ $text != *"No such file or directory" ]]; then
    echo "$text" >&2
    return 1
  fi
}

# status_field NAME TEXT
status_field() { sed -n "s/^ *\"$1\": \"\([a-z_]*\)\".*/\1/p" <<<"$2"; }

# train COMMAND...: sets STATUS to the launcher's. If status.json was rewritten meanwhile, it also sets STATE, CAUSE and
# SAVED, the new checkpoint. Otherwise the launch never held the folder, and what is there tells of another job.
train() {
  local checkpoint before after
  STATUS=1 STATE='' CAUSE='' SAVED=''
  ((IS_OPEN)) && before=$(retry read_status) || return 0
  checkpoint=$(newest_checkpoint) STATUS=0
  [[ -z $SIGNAL ]] || return 0
  launch "$@" </dev/null
  await_launcher || STATUS=$?
  if ! after=$(retry read_status); then
    ((STATUS == 2 || STATUS == 3)) || STATUS=1
  elif [[ $after != "$before" ]]; then
    STATE=$(status_field state "$after") CAUSE=$(status_field cause "$after") SAVED=$(newest_checkpoint)
    is_later "$SAVED" "$checkpoint" || SAVED=''
  fi
}

# Sets ENDING, and STATUS to the program's own. Launchers change exit statuses, so status.json comes first.
judge_ending() {
  case $STATE:$CAUSE:$STATUS in
    finished:*) ENDING=finished STATUS=0 ;;
    paused:deadline:*) ENDING=cut_short STATUS=0 ;;
    paused:*) ENDING=on_request STATUS=0 ;;
    diverged:*) ENDING=needs_person STATUS=3 ;;
    failed:input:*) ENDING=needs_person STATUS=2 ;;
    failed:storage:*) ENDING=storage_fault STATUS=1 ;;
    failed:lost_rank:*) ENDING=cut_short STATUS=4 ;;
    failed:system:*) ENDING=cut_short STATUS=1 ;;
    *:[23]) ENDING=needs_person ;;
    *:1) ENDING=storage_fault ;; # which may also have kept status.json from being written
    ::0) ENDING=idle ;;
    *) ENDING=cut_short ;;
  esac
  [[ -n $SIGNAL && $ENDING != finished && $ENDING != needs_person ]] || return 0
  # qdel, scancel and the time limit all send SIGTERM. Only the clock tells them apart.
  if [[ $SIGNAL == TERM && -n $DEADLINE ]] && (($(date +%s) >= DEADLINE)); then
    ENDING=cut_short SIGNAL=''
  else
    ENDING=on_request
  fi
}

end_chain() {
  echo "No further job: $1"
  exit "$STATUS"
}

# train_and_chain RESUBMIT COMMAND...: runs the command, calls RESUBMIT if the run should go on, and exits.
train_and_chain() {
  local resubmit=$1 launcher=()
  shift
  while (($# > 0)) && [[ $1 != "$CONFIG" ]]; do launcher+=("$1") && shift; done
  own_arguments "${@:2}"
  if is_follower && [[ " $* " == *" --accept-changes"* ]]; then
    echo "This job follows another, so --accept-changes no longer holds."
  fi
  train "${launcher[@]}" "${@:1:1}" "${ARGUMENTS[@]}"
  resolve_config
  judge_ending
  case $ENDING in
    finished) end_chain "the run is finished." ;;
    idle) end_chain "there was nothing to train." ;;
    needs_person) end_chain "the error above needs a person." ;;
    on_request) end_chain "the run was paused on request. Submit it again to go on." ;;
  esac
  if [[ -n $SAVED ]]; then
    STORAGE_FAULTS=0
    echo "The run goes on in another job, from $SAVED."
  elif [[ $ENDING != storage_fault ]]; then
    ((STATUS != 0)) || STATUS=1
    end_chain "this one saved no new checkpoint. Give it more time, or see the error above."
  elif ((++STORAGE_FAULTS > MOST_STORAGE_FAULTS)); then
    end_chain "$STORAGE_FAULTS in a row failed and saved nothing. Submit again once the fault above is cured."
  else
    echo "The fault may pass, so another job tries again ($STORAGE_FAULTS of $MOST_STORAGE_FAULTS)."
  fi
  # Slurm answers a requeue with SIGTERM, which may come before scontrol has ended.
  retry "$resubmit" || [[ $SIGNAL == TERM && -n ${SLURM_JOB_ID:-} ]] ||
    die "the next job could not be submitted. Nothing is lost: submit this script again to go on"
  exit "$STATUS"
}
