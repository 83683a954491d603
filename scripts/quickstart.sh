#!/usr/bin/env bash
# scripts/quickstart.sh [TEXT...]: installs what is missing and builds. Then it makes a vocabulary and shards from the
# text, or from the sample in data/, trains both phases of a tiny BERT, and shows the result. TEXT is files, folders or
# globs; options such as --cased and --layout go to bert_data.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

# Lists the files that the arguments reach, with their sizes and times. Our own runs are left out, since they change.
list_text() {
  local argument path
  for argument in "$@"; do
    { if [[ -e $argument ]]; then echo "$argument"; else compgen -G "$argument" || true; fi; } | while IFS= read -r path; do
      path=$(realpath -- "$path") || continue
      find -L "$path" \( -path '*/runs/quickstart*' -o -name '.*' ! -samefile "$path" \) -prune -o \
        -type f -printf '%p %s %T@\n' || true
    done
  done 2>/dev/null | LC_ALL=C sort
}

help_if_asked "$@"
for argument in "$@"; do
  [[ $argument != - ]] || die "the text is read twice, so it cannot come from standard input. Save it in a file"
done
if (($# == 0)); then
  set -- "$ROOT/data/sample/field_guide.txt"
  vocab_size=429 example="The owl lives in the [MASK]." # that size keeps each of its words whole
  output=runs/quickstart
else
  vocab_size=4096 example="This is one of [MASK] first."
  # Other text gets another folder, and the same text resumes its run.
  output=runs/quickstart-$({ printf '%s\n' "$PWD" "$@" && list_text "$@"; } | sha256sum | cut -c-8)
fi
if is_installed; then top=$PWD; else top=$ROOT && "$ROOT/scripts/build.sh"; fi
bin=$(realpath "$BUILD_DIR")/bin

"$bin/bert_data" vocab "$@" --output "$top/$output/tokenizer" --size $vocab_size --overwrite
"$bin/bert_data" encode "$@" --tokenizer "$top/$output/tokenizer" --output "$top/$output/shards" --holdout 0.05 --overwrite
cd "$top"
inspect=("$bin/bert_data" inspect "$top/$output/shards" --quick --sequence-length 32)
report=$("${inspect[@]}" 2>&1) || die "the shards have faults:"$'\n'"$report"
echo "For the shards' statistics and some samples, run: $(printf '%q ' "${inspect[@]}")"

read -r documents lone < <(sed -n 's/^documents: \([0-9]*\), of which \([0-9]*\) .*/\1 \2/p' <<<"$report")
task=auto
if ((2 * lone > documents)); then
  echo "Most documents have one sentence, so only the masked words are trained."
  task=none
fi
settings=("output_dir=$output" "tokenizer=$output/tokenizer" eval.every_steps=200 checkpoint.every_steps=400)
for phase in 1 2; do
  settings+=("phases.$phase."{train,eval}"_data=$output/shards" "phases.$phase.sentence_task=$task")
done

allow_local_ranks
gpus=$("$bin/bert_pretrain" --count-gpus)
if ((gpus == 0)) && nvidia-smi -L 2>/dev/null | grep -q GPU; then
  echo "warning: this machine's GPU cannot be used, so the CPU trains. For the reason, run:" >&2
  echo "  $bin/bert_doctor device=cuda" >&2
fi
device=device=$( ((gpus > 0)) && echo cuda || echo cpu)
mpiexec -np $((gpus > 0 ? gpus : 2)) --bind-to none "$bin/bert_pretrain" "$ROOT/configs/bert-tiny.yaml" \
  "${settings[@]}" "$device"

model=$(printf '%s\n' "$output"/checkpoints/phase-2/global_step_* | sort -V | tail -n 1)
echo
echo "The model, which transformers' from_pretrained loads as it is: $top/$model"
echo "Its guesses for: $example"
"$bin/bert_model" fill-mask "$model" "$example" "$device"
if python3 -c 'import matplotlib' 2>/dev/null; then
  python3 "$ROOT/scripts/plot_run.py" "$output" --output "$top/$output/logs/loss.png"
else
  echo "For a plot of the loss, install matplotlib and run: $(printf '%q ' "$ROOT/scripts/plot_run.py" "$top/$output")"
fi
