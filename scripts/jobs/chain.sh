# shellcheck shell=bash
# Shared by the job scripts: one job of a run that needs several, and whether another should follow.
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

PROGRAM=$BUILD_DIR/bin/bert_pretrain

# open_run JOB_ID CONFIG [KEY=VALUE ...]: sets OUTPUT_DIR, and sets CONFIG to a copy of the config there. A scheduler
# copies only the script, so later jobs would otherwise read whatever the file has since become.
open_run() {
  local job=$1
  shift
  [[ -x $PROGRAM ]] || die "$PROGRAM is missing. Run scripts/build.sh, or set BERT_BUILD_DIR"
  OUTPUT_DIR=$("$PROGRAM" "$@" --print-output-dir) || exit
  mkdir -p -- "$OUTPUT_DIR/jobs" || exit 2
  CONFIG=$(realpath -- "$1")
  if [[ ! $(dirname -- "$CONFIG") -ef $OUTPUT_DIR/jobs ]]; then
    CONFIG=$(realpath -- "$OUTPUT_DIR/jobs")/$job.yaml
    cp -- "$1" "$CONFIG" || exit 2
  fi
}

newest_checkpoint() {
  (cd -- "$OUTPUT_DIR" && printf '%s\n' checkpoints/phase-*/global_step_[1-9]* | sort -V | tail -n 1)
}

status_field() { sed -n "s/^ *\"$1\": \"\([a-z_]*\)\".*/\1/p" "$OUTPUT_DIR/status.json" 2>/dev/null; }

# train_and_chain RESUBMIT COMMAND...: runs the command, calls RESUBMIT if the run should go on, and exits.
train_and_chain() {
  local resubmit=$1 before status=0
  shift
  before=$(newest_checkpoint)
  "$@" </dev/null || status=$?
  if ((status == 2 || status == 3)); then
    echo "No further job: the error above needs a person."
  elif ((status == 0)) && [[ $(status_field state) == finished ]]; then
    echo "No further job: the run is finished."
  elif ((status == 0)) && [[ $(status_field cause) != deadline ]]; then
    echo "No further job: the run was paused on request. Submit it again to go on."
  elif [[ $(newest_checkpoint) == "$before" ]]; then
    echo "No further job: this one saved no new checkpoint. Give it more time, or see the error above."
    ((status != 0)) || status=1
  else
    echo "The run goes on in another job, from $(newest_checkpoint)."
    "$resubmit" || die "the next job could not be submitted. Submit this script again to go on"
  fi
  exit "$status"
}
