#!/usr/bin/env bash
# Installs what is missing, builds, trains both phases of a tiny BERT on the sample in data/, and shows the result.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

(($# == 0)) || die "this release trains on HDF5 shards, not on text. docs/pretraining.md shows how to use your own"
"$ROOT/scripts/build.sh"
cd "$ROOT"

allow_local_ranks
output=runs/bert-tiny
gpus=$("$BUILD_DIR/bin/bert_pretrain" --count-gpus)
if ((gpus == 0)) && nvidia-smi -L 2>/dev/null | grep -q GPU; then
  echo "warning: this machine's GPU cannot be used, so the CPU trains. For the reason, run:" >&2
  echo "  $BUILD_DIR/bin/bert_pretrain configs/bert-tiny.yaml device=cuda" >&2
fi
mpiexec -np $((gpus > 0 ? gpus : 2)) --bind-to none "$BUILD_DIR/bin/bert_pretrain" configs/bert-tiny.yaml \
  output_dir=$output "device=$( ((gpus > 0)) && echo cuda || echo cpu)"

echo
echo "Masked words of held-out text:"
sed -n 's/.*evaluation at \(phase [0-9]* step [0-9]*\) .*mlm_loss: \([^ ]*\) .*mlm_accuracy: \([^ ]*\).*/  \1: loss \2, accuracy \3/p' \
  $output/logs/phase-*.txt
echo "The model, which transformers' from_pretrained loads as it is:"
echo "  $ROOT/$(printf '%s\n' $output/checkpoints/phase-2/global_step_* | sort -V | tail -n 1)"
