# shellcheck shell=bash
# The stages of gpu_check.sh. Each runs in a shell of its own, where any failing command fails the stage, and in an
# empty folder that is removed afterwards. SMALL is 1 in a rehearsal.

# Name, time limit in seconds, and what it shows. The limits add up to less than 8 minutes.
# shellcheck disable=SC2034  # gpu_check.sh reads it
STAGES=(
  "ops        55  each op against the fp64 reference"
  "sanitizer  40  compute-sanitizer on a small model's passes"
  "nccl       30  bert_doctor on every GPU, with an all-reduce even on one"
  "resume     25  a short run, and the same with a pause, bit for bit"
  "cudnn      40  cuDNN's attention against ours, and its times"
  "kernels    20  time per kernel against the measured ceilings"
  "products   20  cuBLASLt's other algorithms and GELU epilogues against ours"
  "large-128 115  BERT-large at length 128 beside PyTorch"
  "large-512 105  BERT-large at length 512 beside PyTorch"
)
SKIPPED=77

bin=$BERT_BUILD_DIR/bin
tests=$BERT_BUILD_DIR/tests

skip() {
  echo "$*"
  exit $SKIPPED
}

# GoogleTest is content to run nothing, as it does where there is no GPU.
run_tests() {
  "$@" --gtest_brief=1 2>&1 | tee tests.txt || return
  if grep -qE 'SKIPPED|\] 0 tests' tests.txt; then
    echo "The GPU's tests did not run. bert_doctor device=cuda says why"
    return 1
  fi
}

has_cudnn() { [[ -e $BERT_BUILD_DIR/lib/libbert_cudnn.so ]]; }

# gpu_bench at one micro-batch of BERT-large, at both lengths.
bench() {
  if ((SMALL)); then
    "$tests/gpu_bench" "$1" 64 16 2
  else
    "$tests/gpu_bench" "$1" 1024 128 128
    [[ $1 == products ]] || "$tests/gpu_bench" "$1" 1024 512 32 # the products have the same shapes
  fi
}

stage_ops() {
  local filter='*cuda*:Cuda*'
  if ((SMALL)); then filter='*AddNorm/cuda*:Cuda*Overtake*'; fi
  run_tests "$tests/unit_tests" --gtest_filter="$filter"
}

stage_sanitizer() {
  local sanitizer tool
  ((!SMALL)) || skip "compute-sanitizer cannot attach to a simulated GPU"
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
    skip "compute-sanitizer is not on PATH, or in the CUDA toolkit's bin"
  for tool in memcheck racecheck; do
    echo "$tool:"
    # Only our kernels, whose mangled names all hold the namespace.
    run_tests "$sanitizer" --tool $tool --error-exitcode 1 --kernel-name kns=4bert4cuda "$tests/unit_tests" \
      --gtest_filter='*GradientCheckpointing/cuda_*16:*SharpWeights/cuda_*16:*Updates.MatchTheReference/cuda_*16' && continue
    ! grep -q 'Device not supported' tests.txt || skip "compute-sanitizer cannot attach to this GPU"
    return 1
  done
}

stage_nccl() {
  local gpus launcher=()
  gpus=$("$bin/bert_doctor" --count-gpus)
  if ((gpus > 1)); then launcher=(mpiexec -np "$gpus" --bind-to none); fi
  "${launcher[@]}" "$bin/bert_doctor" device=cuda timeout_seconds=20 # so that a hang is explained
}

stage_resume() {
  local steps=$((SMALL ? 2 : 40)) phase
  local run=("$bin/bert_pretrain" "$ROOT/configs/bert-tiny.yaml" device=cuda self_check=false eval.max_sequences=8
    "tokenizer=$ROOT/data/sample/vocab.txt")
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

stage_cudnn() {
  has_cudnn || skip "this build has no cuDNN. Build with -DBERT_CUDNN=ON"
  bench cudnn | grep -E 'attention|^ceilings|^stage'
}

stage_kernels() { bench kernels; }
stage_products() { bench products; }

# beside_pytorch LENGTH BATCH MICRO_BATCH SHARD. The batch is one GPU's share of the recipe on 64.
beside_pytorch() {
  local options=(--length "$1" --batch "$2" --micro-batch "$3" ${4:+--shard "$4"})
  if ((SMALL)); then options+=(--layers 2 --hidden 64 --batch 2 --micro-batch 1 --steps 2 --peer-device cpu); fi
  if ((SMALL)) && [[ -z $4 ]]; then options+=(--vocabulary 500); fi
  options+=(--attention fused)
  if has_cudnn; then options+=(cudnn); fi
  "${PYTHON:-python3}" "$ROOT/tests/bench/gpu_against_pytorch.py" "${options[@]}"
}

stage_large-128() { beside_pytorch 128 1024 128 "$SHARD_128"; }
stage_large-512() { beside_pytorch 512 512 32 "$SHARD_512"; }
