# shellcheck shell=bash
# The stages of gpu_check.sh. Each runs in a shell of its own, where any failing command fails the stage, and in an
# empty folder that is removed afterwards. SMALL is 1 in a rehearsal, and STAGE_SECONDS is the time that the stage has.
# A line that starts with "result: " is repeated in the summary.

# Name, time limit in seconds, and what it shows. What matters most comes first. A limit is there to end a hang, so it
# is about twice what the stage should need.
# shellcheck disable=SC2034  # gpu_check.sh reads it
STAGES=(
  "large-128         220  BERT-large at length 128 beside PyTorch"
  "parity            100  BERT-large's loss and gradients against PyTorch's"
  "large-512         200  BERT-large at length 512 beside PyTorch"
  "kernels            40  time per kernel against the measured ceilings"
  "ops                90  each op against the fp64 reference"
  "modernbert-1024    80  ModernBERT-base's and -large's speed at length 1,024"
  "modernbert-parity  60  ModernBERT-base's loss and gradients against PyTorch's"
  "modernbert-8192   100  ModernBERT-base's and -large's speed at length 8,192"
  "nccl               60  bert_doctor on every GPU, with an all-reduce even on one"
  "resume             60  a short tuned run, and the same with a pause, bit for bit"
  "sanitizer         160  compute-sanitizer on a small model, and on each kernel at a real model's width"
  "ncu                80  Nsight Compute's counters for each kernel"
  "cudnn              60  cuDNN's attention against ours, and its speed"
  "products           60  cuBLASLt's other algorithms and GELU epilogues against the plain ones"
)
SKIPPED=77

bin=$BERT_BUILD_DIR/bin
tests=$BERT_BUILD_DIR/tests
python=${PYTHON:-python3}

# BERT-large's sizes, or a rehearsal's.
if ((${SMALL:-0})); then
  layers=2 hidden=64 vocabulary=500 peer_device=cpu
  bench=("$tests/gpu_bench" --hidden "$hidden" --vocabulary "$vocabulary" --tokens 64 --length "16,32" --parameters 20000)
else
  layers=24 hidden=1024 vocabulary=30522 peer_device=cuda
  bench=("$tests/gpu_bench")
fi
model=(model.{hidden_size=$hidden,num_attention_heads=$((hidden / 64)),intermediate_size=$((4 * hidden))}
  "model.vocab_size=$vocabulary")
# What a rehearsal changes in ModernBERT. It keeps a global layer, a local one, and a window that its rows outgrow.
small_modernbert=()
if ((${SMALL:-0})); then
  small_modernbert=("${model[@]}" model.{num_hidden_layers=2,local_attention=16,pad_token_id=0})
fi

skip() {
  echo "$*"
  exit $SKIPPED
}

# Sets precision, memory_mib and generation.
read_card() {
  local card
  card=$("$tests/gpu_bench" --card)
  read -r precision memory_mib generation _ <<<"$card"
}

# Prints the path of one of the CUDA toolkit's tools, or fails.
find_tool() {
  local folders=("${CUDA_HOME:-/usr/local/cuda}/bin" /opt/nvidia/nsight-compute/*)
  PATH=$PATH$(printf ':%s' "${folders[@]}") command -v "$1"
}

# Prints failures, and a line as each suite ends. GoogleTest is content to run nothing, as it does where there is no GPU.
run_tests() {
  "$@" 2>&1 | tee tests.txt | grep --line-buffered -vE '^$|^ran |^\[ (RUN| +OK) |^\[-+\] .*[^)]$' || return
  if grep -qE 'SKIPPED|\] 0 tests' tests.txt; then
    echo "The GPU's tests did not run. bert_doctor device=cuda says why"
    return 1
  fi
}

# beside_pytorch LENGTH BATCH SHARD. The batch is one GPU's share of the recipe on 64.
beside_pytorch() {
  local batch=$2
  read_card
  # A card with less memory than an A100 is several times slower too.
  if ((memory_mib < 36000)); then batch=$((16384 / $1)); fi
  local options=(--length "$1" --batch "$batch" --precision "$precision" --seconds "$STAGE_SECONDS"
    --layers "$layers" --hidden "$hidden" --peer-device "$peer_device")
  if [[ -n $3 ]]; then options+=(--shard "$3"); else options+=(--vocabulary "$vocabulary"); fi
  if ((SMALL)); then options+=(--batch 2 --steps 2); fi
  "$python" "$ROOT/tests/bench/gpu_against_pytorch.py" "${options[@]}" 2>&1 |
    sed --unbuffered -E 's/.*: on every GPU, (a layer )/result: \1/' # the self-check at the real size
}

stage_large-128() { beside_pytorch 128 1024 "$SHARD_128"; }
stage_large-512() { beside_pytorch 512 512 "$SHARD_512"; }

# compare_with_pytorch LENGTH VOCABULARY MODEL_KEYS [SETTING]...
# gpu_parity.py explains the settings. The tuner compares its own choices with the plain path.
compare_with_pytorch() {
  local length=$((SMALL ? 40 : $1)) rows=$((SMALL ? 3 : 8))
  read_card
  if ((memory_mib < 24000 && !SMALL)); then rows=4; fi # PyTorch's fp32 pass is the largest
  "$tests/make_shard" rows.hdf5 $rows $length "$2" --ragged >rows.json
  cat >step.yaml <<EOF
output_dir: step
device: cuda
tuning: "off"
self_check: false
model: {max_position_embeddings: $length, $3}
optimizer: {beta1: 0.5, max_grad_norm: 0}
phases: [{train_data: rows.hdf5, sequence_length: $length, global_batch_size: $rows, steps: 1, learning_rate: 0}]
EOF
  "$bin/bert_pretrain" step.yaml "${@:4}"
  LD_PRELOAD='' "$python" "$ROOT/tests/bench/gpu_parity.py" step rows.json --precision "$precision" --device "$peer_device"
}

stage_parity() {
  compare_with_pytorch 512 "$vocabulary" \
    "num_hidden_layers: $layers, hidden_dropout_prob: 0, attention_probs_dropout_prob: 0" "${model[@]}"
}

# No row of the shard has the token 0.
stage_modernbert-parity() {
  local base=(model.{num_hidden_layers=22,hidden_size=768,num_attention_heads=12,intermediate_size=1152,vocab_size=50368})
  compare_with_pytorch 1024 $((SMALL ? vocabulary : 50368)) "model_type: modernbert, pad_token_id: 0" \
    "${base[@]}" "${small_modernbert[@]}"
}

# time_modernbert PHASE LENGTH: each published size, tuned and checked as a run is.
time_modernbert() {
  local size status=0 settings=("${small_modernbert[@]}")
  if ((SMALL)); then settings+=("phases.$1."{sequence_length=40,global_batch_size=2,batch_warmup=null,steps=1,warmup_steps=0}); fi
  for size in base large; do
    "$bin/bert_pretrain" "$ROOT/configs/modernbert-$size.yaml" device=cuda "${settings[@]}" --phase "$1" \
      --benchmark $((SMALL ? 1 : 5)) | tee speed.txt || status=1
    awk -v name="ModernBERT-$size at length $2" -F '[:,{}]' '
      /"tokens_per_second"/ {
        for (i = 1; i < NF; ++i) { key = $i; gsub(/[" ]/, "", key); value[key] = $(i + 1) }
        share = value["share_of_peak"] ~ /null/ ? "" : sprintf(", %.1f%% of the peak", 100 * value["share_of_peak"])
        printf "result: %s: %.0f tokens/s%s\n", name, value["tokens_per_second"], share
      }' speed.txt
  done
  return $status
}

stage_modernbert-1024() { time_modernbert 1 1024; }
stage_modernbert-8192() { time_modernbert 2 8192; }

stage_kernels() {
  local family
  for family in bert modernbert; do "${bench[@]}" --model $family --repeats $((SMALL ? 1 : 7)); done
}

stage_ops() {
  local filter='*cuda*:Cuda*'
  if ((SMALL)); then filter='*AddNorm/cuda*:*Gate/cuda*:Cuda*Overtake*'; fi
  run_tests "$tests/unit_tests" --gtest_filter="$filter"
}

stage_nccl() {
  local gpus launcher=()
  gpus=$("$bin/bert_doctor" --count-gpus)
  if ((gpus > 1)); then launcher=(mpiexec -np "$gpus" --bind-to none); fi
  "${launcher[@]}" "$bin/bert_doctor" device=cuda timeout_seconds=40 # so that a hang is explained
}

stage_resume() {
  local steps=$((SMALL ? 2 : 40)) phase
  local run=("$bin/bert_pretrain" "$ROOT/configs/bert-tiny.yaml" device=cuda self_check=false eval.max_sequences=8
    "tokenizer=$ROOT/data/sample/vocab.txt")
  if ((SMALL)); then run+=("${model[@]:0:3}"); fi
  for phase in 1 2; do
    run+=("phases.$phase."{train_data,eval_data}"=$ROOT/data/sample/seq$((32 * phase))"
      "phases.$phase."{steps=$steps,warmup_steps=1,global_batch_size=$((SMALL ? 4 : 64))})
  done
  "${run[@]}" output_dir=whole 2>&1 | tail -n 6
  "${run[@]}" output_dir=paused --stop-after $((steps / 2)) 2>&1 | tail -n 1
  "${run[@]}" output_dir=paused 2>&1 | tee resumed.txt | tail -n 1
  grep 'resuming from' resumed.txt
  cmp {whole,paused}"/checkpoints/phase-2/global_step_$steps/model.safetensors"
  echo "The two runs' weights are the same, bit for bit."
}

# sanitize TOOL [OPTION]... COMMAND...: only our kernels, whose mangled names all hold the namespace.
sanitize() {
  echo "$1:"
  run_tests "$sanitizer" --error-exitcode 1 --kernel-name kns=4bert4cuda --tool "$@" && return
  ! grep -q 'Device not supported' tests.txt || skip "compute-sanitizer cannot attach to this GPU"
  return 1
}

stage_sanitizer() {
  local status=0 sanitizer
  ((!SMALL)) || skip "compute-sanitizer cannot attach to a simulated GPU"
  sanitizer=$(find_tool compute-sanitizer) || skip "compute-sanitizer is not on PATH, or in the CUDA toolkit's bin"
  # A length of 509 ends within a tile, at the very end of each tensor.
  local wide=("$tests/gpu_bench" --once --tokens 512 --length "128,509,512" --parameters 2000000)
  local modern=("${wide[@]}" --model modernbert --length "509,1024" attention residual_norm gate mean_rows update)
  local small=("$tests/unit_tests"
    --gtest_filter='*GradientCheckpointing/cuda_*16:*SharpWeights/cuda_*16:*Updates.MatchTheReference/cuda_*16')
  # We check every call ourselves, and cuBLASLt's own failed probes would count as errors.
  local memcheck=(memcheck --report-api-errors no --padding 256)
  sanitize "${memcheck[@]}" "${wide[@]}" || status=1
  sanitize racecheck "${wide[@]}" || status=1
  sanitize "${memcheck[@]}" "${modern[@]}" || status=1
  sanitize racecheck "${modern[@]}" || status=1
  sanitize "${memcheck[@]}" "${small[@]}" || status=1
  sanitize racecheck "${small[@]}" || status=1
  return $status
}

# count_with_ncu FAMILY [NAME]...: a table for the kernels behind these lines of gpu_bench, or behind all.
count_with_ncu() {
  local reason status=0
  local share=avg.pct_of_peak_sustained
  local metrics=(gpu__time_duration.sum {gpu__dram_throughput,sm__throughput,sm__pipe_tensor_cycles_active}."${share}_elapsed"
    "sm__warps_active.${share}_active" launch__registers_per_thread)
  # By default ncu locks the clocks, which others on the node would feel. It also copies all the memory in use for each
  # launch, so the update is kept small.
  "$ncu" --clock-control none --kernel-name 'regex:^(?!draw_values|compare_values)' --print-kernel-base function \
    --metrics "$(IFS=, && echo "${metrics[*]}")" --page raw --csv --log-file ncu.txt \
    "${bench[@]}" --once --parameters $((SMALL ? 20000 : 50000000)) --model "$@" >bench.txt 2>&1 || status=$?
  touch ncu.txt
  local refusals='permission|Profiling is not supported|initialize the profiler|connect to the CUDA driver'
  refusals+='|driver resource was unavailable|driver is not compatible'
  if reason=$(grep -h -m 1 -E "^==(ERROR|WARNING)==.*($refusals)" ncu.txt bench.txt); then
    skip "ncu cannot read this GPU's counters: ${reason#==*== }"
  fi
  if ((status != 0)) || ! grep -q '^"0",' ncu.txt; then
    cat bench.txt ncu.txt
    echo "ncu ended with status $status, and gave no table"
    return 1
  fi
  # ncu sorts the columns by name, and puts their units on the second line.
  awk -F '","' -v metrics="${metrics[*]}" '
    BEGIN {
      count = split(metrics, wanted, " ")
      printf "%-44s%10s%10s%10s%10s%10s%10s\n", "kernel", "us", "memory %", "SM %", "tensor %", "warps %", "registers"
    }
    { gsub(/^"|"$/, "") }
    $1 == "ID" { for (i = 1; i <= NF; ++i) column[$i] = i }
    $1 ~ /^[0-9]+$/ {
      printf "%-44.43s", $column["Kernel Name"]
      for (i = 1; i <= count; ++i) {
        value = $column[wanted[i]]
        gsub(/,/, "", value)
        if (i == 1) printf "%10.1f", value / 1000; else printf "%10.0f", value
      }
      print ""
    }' ncu.txt
}

stage_ncu() {
  local ncu
  ncu=$(find_tool ncu) || skip "ncu is not on PATH, in the CUDA toolkit's bin or in /opt/nvidia/nsight-compute"
  count_with_ncu bert
  rm ncu.txt
  count_with_ncu modernbert local global residual_norm gate update
}

# benchmark [SETTING]...: two layers of BERT-large, with no data.
benchmark() {
  local sizes=()
  if ((SMALL)); then sizes=(phases.{1.sequence_length=16,2.sequence_length=32} phases.{1,2}.global_batch_size=2); fi
  "$bin/bert_pretrain" "$ROOT/configs/bert-large-lamb.yaml" "${model[@]}" model.num_hidden_layers=2 "${sizes[@]}" "$@" \
    --benchmark $((SMALL ? 1 : 5))
}

stage_cudnn() {
  [[ -e $BERT_BUILD_DIR/lib/libbert_cudnn.so ]] || skip "this build has no cuDNN. Build with -DBERT_CUDNN=ON"
  read_card
  ((generation >= 80)) || skip "cuDNN's attention needs sm_80 or later, and this card is sm_$generation"
  local attention
  for attention in cudnn fused; do
    echo "-- attention=$attention"
    benchmark attention=$attention tuning=off self_check=false
  done
}

# The products have the same shapes in both phases.
stage_products() { benchmark self_check=false --phase 1; }
