# shellcheck shell=bash
# Shared by the PBS scripts, for PBS Pro, OpenPBS and Torque: the deadline, signals, and the job that follows.
# shellcheck source=scripts/jobs/pbs_variables.sh
source "$(dirname "${BASH_SOURCE[0]}")/pbs_variables.sh"
unescape_variables
# shellcheck source=scripts/jobs/chain.sh
source "$(dirname "${BASH_SOURCE[0]}")/chain.sh"
# shellcheck source=scripts/jobs/pbs_submit.sh
source "$(dirname "${BASH_SOURCE[0]}")/pbs_submit.sh"

STORAGE_FAULTS=${BERT_STORAGE_FAULTS:-0}

# PBS starts a login shell, and that shell runs PBS's copy of the script, JOB.SC. qsig signals them both, and PBS kills
# the job as soon as the login shell dies. It only waits for the script, so it is kept stopped until the script ends:
# a stopped process takes no signal but SIGKILL.
shield_login_shell() {
  local session
  read -r _ _ _ session _ < <(sed 's/.*) //' /proc/$$/stat)
  if [[ $0 == *.SC && $session == "$PPID" ]]; then watch_this_shell "kill -STOP $PPID" "kill -CONT $PPID"; fi
}

# PBS exports no end time, and sends no signal before it.
pbs_deadline() {
  local walltime started script_started=$(($(date +%s) - SECONDS))
  started=$(job_attribute stime && job_attribute start_time)
  [[ -n $started ]] && started=$(date -d "$started" +%s 2>/dev/null) || started=$script_started
  ((started <= script_started)) || started=$script_started
  walltime=$(job_attribute Resource_List.walltime)
  [[ $walltime =~ ^([0-9]+):([0-9]+):([0-9]+)$ ]] || die "qstat shows no walltime for this job. Pass -l walltime=HH:MM:SS"
  echo $((started + 10#${BASH_REMATCH[1]} * 3600 + 10#${BASH_REMATCH[2]} * 60 + 10#${BASH_REMATCH[3]}))
}

# Submitted again, one member's script would start the whole array.
refuse_to_follow_array() { die "a member of a job array is followed by no other job. Submit it again to go on"; }

# train_under_pbs RANKS LAUNCHER...
train_under_pbs() {
  local ranks=$1 overrides resubmit=submit_again
  shift
  [[ -n ${CONFIG:-} ]] || die "no config was given. Submit with qsub -v CONFIG=configs/bert-large-lamb.yaml"
  shield_login_shell
  read -d '' -ra overrides <<<"${OVERRIDES:-}" || true
  retry describe_job || die "qstat failed, so the deadline is unknown"
  DEADLINE=$(pbs_deadline) || exit
  [[ $(job_attribute run_count && job_attribute start_count) -le 1 ]] || IS_RERUN=1
  [[ $PBS_JOBID != *\[* ]] || resubmit=refuse_to_follow_array
  open_run "$PBS_JOBID" "$CONFIG" "${overrides[@]}"
  train_and_chain "$resubmit" \
    "$@" "$PROGRAM" "$CONFIG" "${overrides[@]}" --expect-ranks "$ranks" --deadline "$DEADLINE"
}
