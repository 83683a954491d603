#!/usr/bin/env python3
"""Trains the same model with bert_pretrain and with PyTorch, on the same shard and cores, and compares them.

Each contestant is a process of its own, and they take turns, so that a noisy machine treats them alike. A figure is
the best round's median step, with the first step left out. Every step includes dropout and the LAMB update.
The peer is PyTorch in each of several forms, and a ratio is to the fastest of them at the same precision.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from jobs import BUILD, ENVIRONMENT, Job  # noqa: E402

SIZES = {"mini": (4, 256), "base": (12, 768), "large": (24, 1024)}
# A form is named by what it does. All but the stock one have their head on the masked rows only.
FORMS = {
    "stock": "fp32, stock BertForPreTraining",
    "masked": "fp32, MKL",
    "compiled": "fp32, MKL, compiled",
    "onednn": "fp32, oneDNN",
    "onednn-compiled": "fp32, oneDNN, compiled",
    "bf16": "bf16 autocast, oneDNN",
    "bf16-compiled": "bf16 autocast, oneDNN, compiled",
}
# With these, freed memory is kept, so the peer does not spend its steps on page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


def precision_of(form):
    return "bf16" if "bf16" in form else "fp32"


def model_keys(arguments):
    layers, hidden = SIZES[arguments.model]
    return {
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": hidden // 64,
        "intermediate_size": 4 * hidden,
        "hidden_act": arguments.activation,
    }


def train_peer(arguments):
    """Runs in the child process, and prints each step's seconds."""
    import numpy as np
    import torch
    from peer import Lamb, masked_logits, to_inputs
    from shards import read_shard
    from torch_products import use_onednn
    from transformers import BertConfig, BertForPreTraining

    torch.set_num_threads(arguments.threads)
    keys = model_keys(arguments)
    # PyTorch's own kernel for the tanh form: the same function as gelu_new, and faster and smaller.
    keys["hidden_act"] = keys["hidden_act"].replace("gelu_new", "gelu_pytorch_tanh")
    if arguments.peer != "stock":
        keys["attn_implementation"] = arguments.attention
    model = BertForPreTraining(BertConfig(**keys)).train()
    if "onednn" in arguments.peer:
        use_onednn(model)
    if "compiled" in arguments.peer:
        model.bert.compile()
    optimizer = Lamb(model)

    class WithLoss(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, inputs):
            if arguments.peer == "stock":
                return model(**inputs).loss
            logits, labels, sentence_logits = masked_logits(model, inputs)
            loss = torch.nn.functional.cross_entropy(logits, labels)
            return loss + torch.nn.functional.cross_entropy(sentence_logits, inputs["next_sentence_label"])

    loss_of = WithLoss()
    if arguments.ranks > 1:
        torch.distributed.init_process_group("gloo")
        loss_of = torch.nn.parallel.DistributedDataParallel(loss_of, gradient_as_bucket_view=True)
    batch = arguments.batch // arguments.ranks
    arrays = read_shard(arguments.shard)
    rng = np.random.default_rng(0)
    seconds = []
    for step in range(1, arguments.steps + 2):
        start = time.perf_counter()
        rows = rng.choice(len(arrays["input_ids"]), batch, replace=False)
        for first in range(0, batch, arguments.micro_batch):
            if arguments.ranks > 1:
                loss_of.require_backward_grad_sync = first + arguments.micro_batch >= batch
            inputs = to_inputs(arrays, rows[first : first + arguments.micro_batch])
            with torch.autocast("cpu", torch.bfloat16, enabled=precision_of(arguments.peer) == "bf16"):
                loss = loss_of(inputs)
            (loss * arguments.micro_batch / batch).backward()
        optimizer.step(step, 1e-4)
        seconds.append(time.perf_counter() - start)
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(seconds))


def run_measured(command, environment=None):
    """Returns the command's output and its peak resident memory in GiB."""
    with subprocess.Popen(command, env=ENVIRONMENT | (environment or {}), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed:\n{output}")
    return output, usage.ru_maxrss / 2**20


def measure_ours(arguments, ranks, precision):
    with h5py.File(arguments.shard) as shard:
        length = shard["input_ids"].shape[1]
        mean_length = shard["input_mask"][:100_000].sum(1).mean()
    batch = arguments.batch * ranks // arguments.ranks
    phase = {
        "train_data": str(arguments.shard),
        "sequence_length": length,
        "global_batch_size": batch,
        "micro_batch_size": arguments.micro_batch,
        "steps": arguments.steps + 1,
        "learning_rate": 1e-4,
    }
    config = {"device": "cpu", "threads": arguments.threads, "model": model_keys(arguments), "phases": [phase]}
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(folder), config)
        _, memory = run_measured(job.command(f"precision={precision}", ranks=ranks if ranks > 1 else None))
        # For a batch of the shard's mean length. The peer pads, but a few short batches would flatter us.
        seconds = [batch * mean_length / record["tokens_per_second"] for record in job.steps()]
        return seconds, memory, 1000 * statistics.median(record["tflops"] for record in job.steps()[1:])


def measure_independent(arguments, precision):
    """The speed of as many lone runs at once, each with a rank's share of the batch."""
    with ThreadPoolExecutor(arguments.ranks) as pool:
        runs = list(pool.map(lambda _: measure_ours(arguments, 1, precision), range(arguments.ranks)))
    return sum(arguments.batch / arguments.ranks / statistics.median(run[0][1:]) for run in runs)


def measure_peer(form, ranks):
    launcher = (
        ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={ranks}"] if ranks > 1 else []
    )
    output, memory = run_measured(
        [sys.executable, *launcher, *sys.argv, "--peer", form], None if form == "stock" else KEEP_MEMORY
    )
    return json.loads(output.splitlines()[-1]), memory


def fma_peak(threads):
    return float(subprocess.check_output([BUILD / "tests/fma_peak", str(threads)], env=ENVIRONMENT).split()[0])


def measure_libraries(arguments):
    """On the products of one micro-batch of full rows. A child does it, or later children would count its memory."""
    threads = {"OPENBLAS_NUM_THREADS": str(arguments.threads * arguments.ranks)}
    output, _ = run_measured([sys.executable, *sys.argv, "--peer", "libraries"], threads | KEEP_MEMORY)
    return json.loads(output.splitlines()[-1])


def print_library_rates(arguments):
    from torch_products import library_rates

    layers, hidden = SIZES[arguments.model]
    with h5py.File(arguments.shard) as shard:
        rows, masked = (arguments.micro_batch * shard[name].shape[1] for name in ("input_ids", "masked_lm_ids"))
    widths = [(hidden, 3 * hidden), (hidden, hidden), (hidden, 4 * hidden), (4 * hidden, hidden)]
    dense_layers = [(layers, rows, *pair) for pair in widths] + [(1, masked, hidden, 30528)]
    print(json.dumps(library_rates(arguments.threads * arguments.ranks, dense_layers)))


def report(arguments, speed, memory):
    print(f"{'':44}{'sequences/s':>12}{'peak GiB':>10}")
    for name in speed:
        title = f"PyTorch, {FORMS[name]}" if name in FORMS else f"bert_pretrain, {precision_of(name)}"
        print(f"{title:44}{speed[name]:12.2f}{memory[name]:10.2f}")
    for precision in sorted(set(map(precision_of, arguments.forms))):
        ours = f"ours-{precision}"
        best = max((form for form in arguments.forms if precision_of(form) == precision), key=speed.get)
        print(
            f"{precision}: {speed[ours] / speed[best]:.2f} times PyTorch's best form ({FORMS[best]}), "
            f"in {memory[ours] / memory[best]:.0%} of its memory"
        )
        if arguments.ranks > 1:
            share = speed[ours] / measure_independent(arguments, precision)
            print(f"{precision}: {share:.0%} of {arguments.ranks} independent runs")
    if {"ours-bf16", "ours-fp32"} <= speed.keys():
        print(
            f"bf16: {speed['ours-bf16'] / speed['ours-fp32']:.2f} times our own fp32, "
            f"in {memory['ours-bf16'] / memory['ours-fp32']:.0%} of its memory"
        )
    if "stock" in memory:
        print(f"fp32: {memory['ours-fp32'] / memory['stock']:.0%} of stock PyTorch's memory")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shard", type=Path, help="one shard in NVIDIA's layout, with BERT's uncased vocabulary")
    parser.add_argument("--model", choices=SIZES, default="base")
    parser.add_argument("--activation", choices=["gelu", "gelu_new"], default="gelu_new")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--micro-batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=3, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="of each rank")
    parser.add_argument("--ranks", type=int, default=1, help="with more than 1, the peer is DDP")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument(
        "--attention", choices=["eager", "sdpa"], default="eager", help="of all forms but the stock one"
    )
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2, on a processor with AVX-512")
    parser.add_argument("--peer", choices=[*FORMS, "libraries"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer == "libraries":
        return print_library_rates(arguments)
    if arguments.peer:
        return train_peer(arguments)

    if arguments.avx2:
        ENVIRONMENT.update(ONEDNN_MAX_CPU_ISA="AVX2", MKL_ENABLE_INSTRUCTIONS="AVX2", ATEN_CPU_CAPABILITY="avx2")
        ENVIRONMENT["TORCHINDUCTOR_CACHE_DIR"] = str(BUILD / "torch-avx2")  # its usual cache holds code for AVX-512
        ENVIRONMENT["OPENBLAS_CORETYPE"] = "Haswell"
    if arguments.avx2 or "avx512_bf16" not in Path("/proc/cpuinfo").read_text().split():
        print("bf16: not measured, since there are no instructions for it")
        arguments.forms = [form for form in arguments.forms if precision_of(form) == "fp32"]
    contestants = sorted({f"ours-{precision_of(form)}" for form in arguments.forms}) + arguments.forms
    speed, memory, gflops, libraries, peak = {}, {}, {}, {}, 0
    for _ in range(arguments.rounds):
        for name in contestants:
            peak = max(peak, fma_peak(arguments.threads * arguments.ranks))
            if name in FORMS:
                seconds, resident = measure_peer(name, arguments.ranks)
            else:
                seconds, resident, rate = measure_ours(arguments, arguments.ranks, precision_of(name))
                gflops[name] = max(gflops.get(name, 0), rate)
            if name == "ours-fp32":
                libraries = max(libraries, measure_libraries(arguments), key=lambda rates: rates.get("best", 0))
            speed[name] = max(speed.get(name, 0), arguments.batch / statistics.median(seconds[1:]))
            memory[name] = min(memory.get(name, resident), resident)
    report(arguments, speed, memory)
    for name, rate in gflops.items():
        print(f"{precision_of(name)}: {rate:.0f} GFLOP/s over whole steps. The peak of fp32's FMA is {peak:.0f}")
    if libraries:
        rates = ", ".join(f"{name} {rate:.0f}" for name, rate in libraries.items())
        print(f"fp32: {gflops['ours-fp32'] / libraries['best']:.0%} of the best rate on the products alone: {rates}")


if __name__ == "__main__":
    main()
