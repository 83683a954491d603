#!/usr/bin/env bash
# Installs what is missing, builds, trains both phases of a tiny BERT on the sample in data/, and shows the result.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

(($# == 0)) || die "this release trains on HDF5 shards, not on text. docs/pretraining.md shows how to use your own"
"$ROOT/scripts/build.sh"
cd "$ROOT"

# Open MPI otherwise refuses to run as root, or to start more ranks than there are cores. Other launchers ignore these.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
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
