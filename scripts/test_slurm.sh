#!/usr/bin/env bash
# Runs slurm.sbatch, and the programs under plain srun, on a real Slurm. It needs a build, root and three minutes.
# It installs Debian's Slurm and munge, and starts a cluster of one node in a temporary folder and in a network
# namespace of its own, which has only the loopback. It reads and changes nothing of any other cluster.
# Debian's packages also enable their system services, so use a spare machine or a virtual one.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
help_if_asked "$@"

BIN=$(realpath -m "$BUILD_DIR/bin")
STEPS=100000000 # more than any job here can take

if [[ ${1:-} != --inside || $$ != 1 ]]; then
  ((EUID == 0)) || die "Slurm's daemons need root. Run this with sudo"
  [[ -x $BIN/bert_pretrain ]] || die "$BIN/bert_pretrain is missing. Run scripts/build.sh, or set BERT_BUILD_DIR"
  install_packages slurmctld slurmd slurm-client munge libpmix-dev iproute2
  # When the first process of a PID namespace ends, so do the others in it: no job outlives this script.
  exec unshare --net --uts --pid --mount-proc --kill-child "$0" --inside
fi

start_cluster() {
  hostname localhost
  ip link set lo up
  ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes it that there is no IPv4
  mkdir "$work"/{state,spool,tmp}
  mungekey --create --keyfile "$work/munge.key"
  munged --foreground --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munge.pid" \
    --seed-file "$work/munge.seed" &>"$work/munged.log" &
  daemons+=($!)
  # cred_expire is also how long a requeued job waits.
  cat >"$SLURM_CONF" <<CONF
ClusterName=private
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
TmpFS=$work/tmp
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=localhost Default=YES MaxTime=INFINITE
CONF
  await "munged" test -S "$work/munge.socket"
  slurmctld -D &>"$work/slurmctld.log" &
  daemons+=($!)
  slurmd -D &>"$work/slurmd.log" &
  daemons+=($!)
  await "the node" prints idle sinfo --noheader --format %T
}

stop_cluster() {
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
}

failed() {
  tail -n 20 "$work"/*.log "$work"/slurm-*.out >&2 || true
  echo "FAILED: $*" >&2
  exit 1
}

# prints TEXT COMMAND...
prints() { [[ $("${@:2}" 2>/dev/null) == *"$1"* ]]; }

# await WHAT COMMAND...
await() {
  local give_up=$((SECONDS + 150))
  until "${@:2}"; do
    ((SECONDS < give_up)) || failed "waiting for $1"
    sleep 0.2
  done
}

# check WHAT COMMAND...
check() {
  "${@:2}" || failed "$1"
  echo "passed: $1"
}

# write_config NAME STEPS: the run's folder is NAME.
write_config() {
  local data=$ROOT/data/sample
  cat >"$1.yaml" <<YAML
output_dir: $1
device: cpu
threads: 1
tokenizer: "$data/vocab.txt"
model: {hidden_size: 32, num_hidden_layers: 2, num_attention_heads: 2, intermediate_size: 48}
phases:
  - {train_data: "$data/seq32", sequence_length: 32, global_batch_size: 8, steps: $2, learning_rate: 0.001}
  - {train_data: "$data/seq64", sequence_length: 64, global_batch_size: 8, steps: 4, learning_rate: 0.001}
YAML
}

# submit NAME STEPS TIME [ARGUMENT...]: sets job. The script is the shipped one, less its GPUs.
submit() {
  write_config "$1" "$2"
  job=$(sbatch --parsable --nodes=1 --ntasks-per-node=2 --cpus-per-task=1 --time="$3" job.sbatch "$1.yaml" "${@:4}")
}

has_stepped() { grep -qs grad_norm "$1/metrics.jsonl"; }
has_left() { [[ -z $(squeue --noheader --jobs "$job") ]]; }
job_has() { prints " $1 " scontrol --oneliner show job "$job"; }
status_has() { grep -qs "\"$2\"" "$1/status.json"; }
ended_with() { job_has "JobState=$1" && job_has "Restarts=$2" && grep -q "No further job: $3" "slurm-$job.out"; }

# The second job finishes, although the first could not: its copy of the config is given fewer steps. A job that
# follows another accepts no change, so one step with the new length is taken by hand.
test_chain() {
  local step
  submit chain $STEPS 1
  await "the requeue" job_has Restarts=1
  scontrol hold "$job"
  check "a job pauses before its time limit, and requeues itself" status_has chain deadline
  step=$(sed -n 's/.*"step": \([0-9]*\).*/\1/p' chain/status.json)
  sed -i "s/$STEPS/$((step + 4))/" "chain/jobs/$job.yaml"
  srun -n 1 "$BIN/bert_pretrain" "chain/jobs/$job.yaml" --accept-changes --stop-after 1 >/dev/null
  step=$((step + 1))
  echo "edited: while the job waited" >chain.yaml
  scontrol release "$job"
  await "the end of the chain" has_left
  check "the requeued job resumes from step $step" grep -q "resuming from.*global_step_$step" "slurm-$job.out"
  check "it finishes both phases, and no other follows" ended_with COMPLETED 1 "the run is finished"
}

# test_scancel NAME STATE [OPTION...]: with no time limit, for which squeue has a word.
test_scancel() {
  submit "$1" $STEPS UNLIMITED
  await "the first step" has_stepped "$1"
  scancel "${@:3}" "$job"
  await "the pause" has_left
  status_has "$1" signal || failed "scancel ${*:3} did not pause the run"
  check "scancel${3:+ ${*:3}} pauses a run that has no time limit" ended_with "$2" 0 "the run was paused on request"
}

test_bad_config() {
  submit bad 4 5 phases.1.train_data=absent
  await "the refusal" has_left
  check "missing data ends the chain with status 2" job_has ExitCode=2:0
}

# ends_with STATUS COMMAND...
ends_with() {
  local status=0
  "${@:2}" &>"$work/srun.log" || status=$?
  ((status == $1))
}

test_plain_srun() {
  write_config alone 4
  check "srun -n 1 bert_pretrain" ends_with 0 srun -n 1 "$BIN/bert_pretrain" alone.yaml
  status_has alone finished || failed "the lone task did not finish the run"
  check "srun -n 1 --mpi=pmi2 bert_pretrain" ends_with 0 \
    srun -n 1 --mpi=pmi2 "$BIN/bert_pretrain" alone.yaml output_dir=pmi2
  check "srun -n 1 bert_data" ends_with 0 \
    srun -n 1 "$BIN/bert_data" vocab "$ROOT/data/sample/field_guide.txt" --output vocabulary --size 200
  check "srun -n 1 bert_pretrain --allow-singleton" ends_with 0 \
    srun -n 1 "$BIN/bert_pretrain" alone.yaml output_dir=allowed --allow-singleton
  # shellcheck disable=SC2016  # each task expands them
  check "srun -n 2 bert_pretrain --allow-singleton" ends_with 0 \
    srun -n 2 bash -c '"$0" alone.yaml output_dir=farm-$SLURM_PROCID --allow-singleton' "$BIN/bert_pretrain"
  { status_has farm-0 finished && status_has farm-1 finished; } || failed "the two tasks did not finish a run each"
  check "srun -n 2 bert_pretrain is refused" ends_with 2 srun -n 2 "$BIN/bert_pretrain" alone.yaml output_dir=refused
}

work=$(mktemp -d -p /tmp) daemons=()
trap stop_cluster EXIT
trap 'exit 130' INT TERM
chmod 755 "$work" # munged insists on it
unset "${!SLURM_@}" "${!SBATCH_@}" "${!SCANCEL_@}" "${!SQUEUE_@}" "${!SINFO_@}"
export SLURM_CONF=$work/slurm.conf BERT_HOME=$ROOT BERT_BUILD_DIR=${BIN%/bin} TMPDIR=$work/tmp
export OMPI_MCA_mpi_yield_when_idle=1
allow_local_ranks
cd "$work"
grep -v '^#SBATCH --gpus' "$ROOT/scripts/jobs/slurm.sbatch" >job.sbatch
start_cluster
echo "$(sinfo --version), $("$BIN/bert_pretrain" --version | sed -n 's/^MPI: //p')"
test_plain_srun
test_bad_config
test_scancel steps COMPLETED --signal=USR1
test_scancel batch COMPLETED --batch --signal=USR1
test_scancel full COMPLETED --full --signal=USR1
test_scancel cancelled CANCELLED
test_chain
echo "All passed."
