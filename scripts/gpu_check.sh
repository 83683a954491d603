#!/usr/bin/env bash
# Checks and times the programs on a real GPU, and writes one report. docs/gpu-check.md is the manual.
set -euo pipefail
# shellcheck source=scripts/gpu_env.sh
source "$(dirname "$0")/gpu_env.sh"
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
BERT_BUILD_DIR=$(realpath -m "$BERT_BUILD_DIR")
# shellcheck source=scripts/gpu_stages.sh
source "$ROOT/scripts/gpu_stages.sh"

TOTAL_SECONDS=540
LEAST_SECONDS=10 # with less left, a stage is not worth starting

usage() {
  cat <<EOF
Usage: scripts/gpu_check.sh [OPTION]... [STAGE]...
Runs the stages named, or all of them, and goes on after a failure.

  --report FILE     default gpu-report.txt
  --total SECONDS   for the whole run: $TOTAL_SECONDS. Stages that no longer fit are listed, and not run
  --limit SECONDS   for each stage, in place of its own. There is then no total, unless one is given
  --shard-128 FILE  a shard for large-128, in place of random full-length rows; --shard-512 likewise
  --small           a rehearsal for the simulator: tiny sizes, and PyTorch on the CPU

PYTHON names the Python that has PyTorch, and BERT_BUILD_DIR a checkout's build.
Exit status: 0 no stage failed; 1 one did, ran out of time or was not run; 2 bad arguments.

  stage           limit
$(printf '  %s\n' "${STAGES[@]}")

Example: scripts/gpu_check.sh --report h100.txt ops kernels
EOF
}

parse_arguments() {
  while (($# > 0)); do
    case $1 in
      -h | --help) usage && exit ;;
      --small) SMALL=1 ;;
      --report | --total | --limit | --shard-128 | --shard-512)
        [[ -n ${2-} ]] || die "$1 needs a value; see --help"
        [[ ! $1 =~ limit|total || $2 =~ ^[1-9][0-9]{0,5}$ ]] || die "$1 is '$2', which is not a number of seconds"
        [[ $1 != --shard-* || -f $2 ]] || die "$1 is $2, which is not a file"
        case $1 in
          --report) report=$2 ;;
          --total) total=$2 ;;
          --limit) common_limit=$2 ;;
          --shard-128) SHARD_128=$(realpath "$2") ;;
          --shard-512) SHARD_512=$(realpath "$2") ;;
        esac
        shift
        ;;
      *)
        declare -F -- "stage_$1" >/dev/null || die "'$1' is neither an option nor a stage; see --help"
        chosen+=("$1")
        ;;
    esac
    shift
  done
}

describe_machine() {
  echo "gpu_check.sh on $(uname -n), $(date -u '+%F %R') UTC"
  cat "$ROOT/VERSION" 2>/dev/null || git -C "$ROOT" describe --always --dirty 2>/dev/null || true
  [[ ${LD_PRELOAD-} != *gpusim* ]] || echo "THE GPU IS SIMULATED: no time below says anything about a real one."
  ((!SMALL)) || echo "This is a rehearsal at a small size."
  timeout 10 nvidia-smi --query-gpu=name,driver_version,memory.total,memory.used,power.limit,clocks.max.sm \
    --format=csv 2>/dev/null || echo "nvidia-smi gave no answer"
  timeout 20 "$BERT_BUILD_DIR/bin/bert_pretrain" --version 2>&1 || true
  bert_missing_libraries | sed "s/$/ was not found. Set PYTHON to PyTorch's Python, or add its folder to LD_LIBRARY_PATH/"
}

# timeout leads a process group of its own, so this also ends what a stage left behind.
end_stage() {
  [[ -z $stage_pid ]] || kill -KILL -- "-$stage_pid" 2>/dev/null || true
  stage_pid=
}

# note NAME SECONDS VERDICT
note() {
  summary+=("$(printf '%-17s %4d s  %s' "$@")")
  echo "${summary[-1]}" | tee -a "$report"
}

# run_stage NAME LIMIT WHAT
run_stage() {
  local started=$SECONDS status=0 verdict output=$work/$1.txt follower
  printf '\n== %s: %s\n' "$1" "$3" | tee -a "$report"
  mkdir "$work/$1"
  : >"$output"
  # With a cache of its own, a stage tunes afresh and leaves nothing behind.
  # shellcheck disable=SC2016  # the inner shell expands them
  TMPDIR=$work/$1 XDG_CACHE_HOME=$work/$1/cache STAGE_SECONDS=$2 \
    timeout --kill-after=2 "$2" bash -euo pipefail -c 'source "$1"; cd "$TMPDIR"; "stage_$2"' \
    stage "$ROOT/scripts/gpu_stages.sh" "$1" >>"$output" 2>&1 </dev/null &
  stage_pid=$!
  # Each line reaches the report at once. A pipe would do that too, but a stray process could hold it open for ever.
  tail --lines=+1 --follow --sleep-interval=0.05 --pid="$stage_pid" "$output" | tee -a "$report" &
  follower=$!
  wait "$stage_pid" 2>/dev/null || status=$?
  end_stage
  wait "$follower" || true
  mapfile -t -O ${#results[@]} results < <(sed -n 's/^result: //p' "$output")
  rm -rf "${work:?}/$1"
  if ((status == 0)); then
    verdict=passed
  elif ((status == SKIPPED)); then
    verdict=skipped
  else
    verdict="FAILED with status $status"
    if (((status == 124 || status == 137) && SECONDS - started >= $2)); then
      verdict="TIMED OUT"
      unfinished+=("$1")
    fi
    exit_status=1
  fi
  note "$1" $((SECONDS - started)) "$verdict"
}

export ROOT SMALL=0 SHARD_128='' SHARD_512='' PYTHONUNBUFFERED=1
allow_local_ranks
[[ ${PYTHON-} != */* ]] || PYTHON=$(realpath --no-symlinks -m "$PYTHON")
report=gpu-report.txt total='' common_limit='' chosen=() summary=() results=() unfinished=() stage_pid='' exit_status=0
parse_arguments "$@"
[[ -n $total$common_limit ]] || total=$TOTAL_SECONDS
if [[ -f $report && -s $report && $report != /dev/std* && $(head -c 16 -- "$report") != "gpu_check.sh on " ]]; then
  die "$report exists, and is not an earlier report. Choose another file with --report"
fi
for program in bin/bert_pretrain bin/bert_doctor tests/unit_tests tests/gpu_bench tests/make_shard; do
  [[ -x $BERT_BUILD_DIR/$program ]] ||
    die "$BERT_BUILD_DIR/$program is missing. With nvcc on PATH, run scripts/bundle.sh --build-only"
done
if too_old=$(LD_PRELOAD='' ldd "$BERT_BUILD_DIR/bin/bert_pretrain" 2>&1 | grep -o "GLIBC[X_0-9.]*' not found"); then
  die "this node's system is older than the one that made the bundle: it lacks ${too_old%%\'*}. Make it on one as old"
fi
{ : >"$report"; } 2>/dev/null || die "the report $report cannot be written. Choose another with --report"
work=$(mktemp -d)
trap 'end_stage; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
# Both lengths compile much the same kernels.
export TORCHINDUCTOR_CACHE_DIR=${TORCHINDUCTOR_CACHE_DIR:-$work/inductor}

describe_machine | tee -a "$report"
for stage in "${STAGES[@]}"; do
  read -r name limit what <<<"$stage"
  ((${#chosen[@]} == 0)) || [[ " ${chosen[*]} " == *" $name "* ]] || continue
  limit=${common_limit:-$limit}
  if [[ -n $total ]] && ((total - SECONDS < limit)); then
    limit=$((total - SECONDS))
    if ((limit < LEAST_SECONDS)); then
      note "$name" 0 "NOT RUN"
      unfinished+=("$name") exit_status=1
      continue
    fi
  fi
  run_stage "$name" "$limit" "$what"
done
{
  printf '%s\n' '' '== summary' "${summary[@]}" "${results[@]}"
  ((${#unfinished[@]} == 0)) || echo "Time ran out. For the rest: $0 --report rest.txt --total 540 --limit 500 ${unfinished[*]}"
} | tee -a "$report"
echo "The report is $report"
exit $exit_status
