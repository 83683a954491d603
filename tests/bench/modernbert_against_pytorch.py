#!/usr/bin/env python3
"""Times ModernBERT-base on full rows, beside our own BERT-base and beside transformers, on the same cores.

Each contestant is a process of its own, and they take turns, so that a noisy machine treats them alike. Every step has
8,192 tokens and ends with the optimizer. A figure is the best round's median step, with the first step left out.
The peer has SDPA, a head on the masked rows only, and PyTorch's fused AdamW, which is cheaper than StableAdamW.
A ratio is to the fastest of its forms, which are against_pytorch.py's, at the same precision.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from against_pytorch import FORMS, KEEP_MEMORY, precision_of, run_measured  # noqa: E402
from jobs import Job  # noqa: E402

STEP_TOKENS = 8192
MASKED_SHARE = 0.3
WIDTHS = {"hidden_size": 768, "num_attention_heads": 12}
BERT = WIDTHS | {"num_hidden_layers": 12, "intermediate_size": 3072}
# For each length: our FLOP/s as a share of BERT's, and our tokens/s as a multiple of the peer's.
TARGETS = {1024: (0.9, 1.3), 8192: (0.8, 1.8)}
MOST_MEMORY_SHARE = 0.5


@dataclass
class Result:
    tokens_per_second: float
    gib: float
    gflops: float = 0


def modernbert(arguments):
    return WIDTHS | {"num_hidden_layers": arguments.layers, "intermediate_size": 1152}


def train_peer(arguments):
    """Runs in the child process, and prints each step's seconds."""
    import torch
    from torch_products import use_onednn
    from transformers import ModernBertConfig, ModernBertForMaskedLM

    form, length, pass_tokens = arguments.peer[0], *map(int, arguments.peer[1:])
    torch.set_num_threads(arguments.threads)
    config = ModernBertConfig(**modernbert(arguments), sparse_prediction=True, attn_implementation="sdpa")
    model = ModernBertForMaskedLM(config).train()
    if "onednn" in form:
        use_onednn(model)
    if "compiled" in form:
        model.model.compile()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    seconds = []
    for _ in range(arguments.steps + 1):
        start = time.perf_counter()
        for _ in range(STEP_TOKENS // pass_tokens):
            ids = torch.randint(config.pad_token_id, (pass_tokens // length, length))
            labels = torch.where(torch.rand(ids.shape) < MASKED_SHARE, ids, -100)
            with torch.autocast("cpu", torch.bfloat16, enabled=arguments.precision == "bf16"):
                loss = model(input_ids=ids, labels=labels).loss
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))


def measure_peer(arguments, length, pass_tokens, form):
    output, gib = run_measured([sys.executable, *sys.argv, "--peer", form, str(length), str(pass_tokens)], KEEP_MEMORY)
    return Result(STEP_TOKENS / statistics.median(json.loads(output.splitlines()[-1])[1:]), gib)


def measure_ours(arguments, length, is_bert=False):
    phase = {"sequence_length": length, "global_batch_size": STEP_TOKENS // length, "steps": 1, "learning_rate": 1e-5}
    config = {"device": "cpu", "threads": arguments.threads, "model": BERT, "phases": [phase]}
    if not is_bert:
        config["model"] = {"model_type": "modernbert"} | modernbert(arguments)
        config["optimizer"] = {"name": "stable_adamw", "weight_decay": 1e-7}
        phase |= {"mlm_probability": MASKED_SHARE}
    with tempfile.TemporaryDirectory() as folder:
        output, gib = run_measured(
            Job(Path(folder), config).command(f"precision={arguments.precision}", "--benchmark", arguments.steps)
        )
    record = json.loads(output.splitlines()[-1])
    return Result(record["tokens_per_second"], gib, 1000 * record["tflops"])


def measure_all(arguments):
    """Returns the best result for each contestant, length and size of the peer's passes."""
    best = {}

    def keep(key, result):
        print(key, result, file=sys.stderr, flush=True)
        best[key] = max(best.get(key, result), result, key=lambda each: each.tokens_per_second)

    for _ in range(arguments.rounds):
        keep(("BERT-base", 512), measure_ours(arguments, 512, is_bert=True))
        for length in arguments.lengths:
            keep(("ours", length), measure_ours(arguments, length))
            for pass_tokens in sorted({max(length, tokens) for tokens in arguments.peer_pass_tokens}):
                for form in [form for form in arguments.forms if precision_of(form) == arguments.precision]:
                    keep(
                        ("transformers", length, pass_tokens, form), measure_peer(arguments, length, pass_tokens, form)
                    )
    return best


def report(best, lengths):
    print(f"{'':44}{'tokens/s':>10}{'GFLOP/s':>10}{'peak GiB':>10}")
    for key, result in best.items():
        name = ", ".join(map(str, key))
        print(f"{name:44}{result.tokens_per_second:10.1f}{round(result.gflops) or '':>10}{result.gib:10.2f}")

    def judge(figure, is_met, target):
        print(f"  {figure}: {'meets' if is_met else 'MISSES'} {target}")

    for length in lengths:
        ours, (least_share, least_ratio) = best["ours", length], TARGETS[length]
        print(f"at length {length}:")
        share = ours.gflops / best["BERT-base", 512].gflops
        judge(f"{share:.0%} of BERT-base's FLOP/s", share >= least_share, f"{least_share:.0%}")
        peers = [result for key, result in best.items() if key[:2] == ("transformers", length)]
        if not peers:
            continue
        peer = max(peers, key=lambda each: each.tokens_per_second)
        ratio, memory = ours.tokens_per_second / peer.tokens_per_second, ours.gib / peer.gib
        judge(f"{ratio:.2f} times the peer's fastest form", ratio >= least_ratio, least_ratio)
        judge(f"{memory:.0%} of that form's memory", memory < MOST_MEMORY_SHARE, f"under {MOST_MEMORY_SHARE:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--layers", type=int, default=22, help="fewer need less time and memory")
    parser.add_argument("--steps", type=int, default=2, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    forms = [form for form in FORMS if form != "stock"]
    parser.add_argument("--forms", nargs="+", choices=forms, default=forms, help="those of that precision are tried")
    sizes = {"type": int, "nargs": "*", "choices": [1024, 2048, 4096, 8192], "default": [2048, 8192]}
    parser.add_argument(
        "--peer-pass-tokens", **sizes, help="the peer's micro-batches to try; with none, it does not run"
    )
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return train_peer(arguments)
    report(measure_all(arguments), arguments.lengths)


if __name__ == "__main__":
    main()
