import numpy as np
import shards
import torch
import yaml
from jobs import ROOT, SAMPLE, Job
from peer import masked_logits, to_inputs
from transformers import BertForPreTraining


def test_the_tiny_config_learns_from_context(tmp_path):
    job = Job(tmp_path, yaml.safe_load((ROOT / "configs/bert-tiny.yaml").read_text()))
    job.run("device=cpu", ranks=2)
    last = job.config["phases"][-1]
    held_out = shards.read_shard(ROOT / last["eval_data"] / "sample_test_0.hdf5")
    inputs = to_inputs(held_out)

    # Only where the input shows [MASK]: elsewhere the answer is often the input itself.
    mask_id = (SAMPLE / "vocab.txt").read_text().split().index("[MASK]")
    inputs["labels"][inputs["input_ids"] != mask_id] = -100
    with torch.no_grad():
        logits, labels, _ = masked_logits(BertForPreTraining.from_pretrained(job.checkpoint(2, last["steps"])), inputs)
    loss = torch.nn.functional.cross_entropy(logits, labels).item()
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    unigram_entropy = -(shares * np.log(shares)).sum()
    print(f"loss at [MASK] {loss:.2f}, unigram entropy {unigram_entropy:.2f}")
    assert loss <= unigram_entropy - 1.0
