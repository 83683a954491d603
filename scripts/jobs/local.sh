#!/usr/bin/env bash
# Trains on this machine, with one rank for each visible GPU, or one rank on all cores if there is none.
#   scripts/jobs/local.sh CONFIG [KEY=VALUE ...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../common.sh"
# shellcheck source=scripts/jobs/signals.sh
source "$(dirname "$0")/signals.sh"

program=$BUILD_DIR/bin/bert_pretrain
[[ -x $program ]] || die "$program is missing. Run scripts/build.sh, or set BERT_BUILD_DIR"
gpus=$("$program" --count-gpus)
ranks=$((gpus > 0 ? gpus : 1))
allow_local_ranks
# mpiexec dies when the reader of its output does, and tee -p does not.
if [[ -p /dev/stdout || -S /dev/stdout ]]; then exec > >(exec setsid tee -p /dev/null); fi
if [[ -p /dev/stderr || -S /dev/stderr ]]; then exec 2> >(exec setsid tee -p /dev/null >&2); fi
# In a session of its own, mpiexec hears nothing of Ctrl-C or a dropped connection, at which it would kill the ranks.
catch_signals
launch setsid mpiexec -np $ranks --bind-to none "$program" "$@" --expect-ranks $ranks
watch_this_shell : "kill -USR1 $LAUNCHER"
await_launcher
