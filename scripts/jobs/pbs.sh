# shellcheck shell=bash
# Shared by the PBS scripts: the deadline, and submitting the same job again.
# shellcheck source=scripts/jobs/chain.sh
source "$(dirname "${BASH_SOURCE[0]}")/chain.sh"

job_attribute() { sed -n "s/^ *$1 = //p" <<<"$JOB_DESCRIPTION"; }

# PBS exports no end time, and sends no signal before it.
pbs_deadline() {
  local walltime started
  walltime=$(job_attribute Resource_List.walltime)
  [[ $walltime =~ ^([0-9]+):([0-9]+):([0-9]+)$ ]] || die "qstat shows no walltime for this job. Pass -l walltime=HH:MM:SS"
  started=$(job_attribute stime)
  [[ -n $started ]] && started=$(date -d "$started" +%s 2>/dev/null) || started=$(($(date +%s) - SECONDS))
  echo $((started + 10#${BASH_REMATCH[1]} * 3600 + 10#${BASH_REMATCH[2]} * 60 + 10#${BASH_REMATCH[3]}))
}

# With what this job was given, since qsub's options override the script's.
submit_again() {
  local name value options=()
  for name in select place walltime filesystems; do
    value=$(job_attribute "Resource_List.$name")
    [[ -z $value ]] || options+=(-l "$name=$value")
  done
  value=$(job_attribute Account_Name)
  [[ -z $value ]] || options+=(-A "$value")
  # The queue that it was submitted to: the one that it runs in may take no submissions.
  [[ -z ${PBS_O_QUEUE:-} ]] || options+=(-q "$PBS_O_QUEUE")
  CONFIG=$CONFIG BERT_HOME=$ROOT qsub "${options[@]}" -N "$PBS_JOBNAME" -W "depend=afterany:$PBS_JOBID" \
    -v "CONFIG,BERT_HOME,BERT_BUILD_DIR${OVERRIDES:+,OVERRIDES}" "$0"
}

# train_under_pbs RANKS LAUNCHER...
train_under_pbs() {
  local ranks=$1 overrides deadline
  shift
  [[ -n ${CONFIG:-} ]] || die "no config was given. Submit with qsub -v CONFIG=configs/bert-large-lamb.yaml"
  read -ra overrides <<<"${OVERRIDES:-}"
  # qstat folds a long line with a tab.
  JOB_DESCRIPTION=$(qstat -f "$PBS_JOBID" | sed -z 's/\n\t//g') || die "qstat failed, so the deadline is unknown"
  deadline=$(pbs_deadline) || exit
  open_run "$PBS_JOBID" "$CONFIG" "${overrides[@]}"
  train_and_chain submit_again \
    "$@" "$PROGRAM" "$CONFIG" "${overrides[@]}" --expect-ranks "$ranks" --deadline "$deadline"
}
