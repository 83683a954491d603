#!/usr/bin/env bash
# Trains on this machine, with one rank for each visible GPU, or one rank on all cores if there is none.
#   scripts/jobs/local.sh CONFIG [KEY=VALUE ...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../common.sh"

program=$BUILD_DIR/bin/bert_pretrain
[[ -x $program ]] || die "$program is missing. Run scripts/build.sh, or set BERT_BUILD_DIR"
gpus=$("$program" --count-gpus)
ranks=$((gpus > 0 ? gpus : 1))
allow_local_ranks
exec mpiexec -np $ranks --bind-to none "$program" "$@" --expect-ranks $ranks
