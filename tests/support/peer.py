"""The same training in PyTorch and transformers, for the parity tests and the benchmark."""

import numpy as np
import torch


def to_inputs(arrays, rows=slice(None)):
    """The keyword arguments of BertForPreTraining for some rows of a shard."""
    columns = {name: torch.from_numpy(np.asarray(array[rows]).astype(np.int64)) for name, array in arrays.items()}
    labels = torch.full_like(columns["input_ids"], -100)
    labels.scatter_(1, columns["masked_lm_positions"], columns["masked_lm_ids"])
    labels[:, 0] = -100  # position 0 pads the list
    return {
        "input_ids": columns["input_ids"],
        "attention_mask": columns["input_mask"],
        "token_type_ids": columns["segment_ids"],
        "labels": labels,
        "next_sentence_label": columns["next_sentence_labels"],
    }


def to_masked_lm_inputs(arrays):
    """For a model that has neither a sentence task nor a second token type."""
    return {
        name: value for name, value in to_inputs(arrays).items() if name in ("input_ids", "attention_mask", "labels")
    }


def first_pieces(inputs, row):
    """Where each word of a row starts, in a tokenizer's output for split words."""
    ids = inputs.word_ids(row)
    return [ids.index(word) for word in sorted(set(ids) - {None})]


def masked_logits(model, inputs):
    """The MLM logits and labels of the masked positions only, and the sentence logits."""
    encoded = model.bert(inputs["input_ids"], inputs["attention_mask"], inputs["token_type_ids"])
    masked = inputs["labels"] != -100
    token_logits, sentence_logits = model.cls(encoded.last_hidden_state[masked], encoded.pooler_output)
    return token_logits, inputs["labels"][masked], sentence_logits


@torch.no_grad()
def evaluate(model, arrays, micro_batch_size=16):
    model.eval()
    losses, correct, sentence_losses, sentences_correct = [], [], [], []
    for first in range(0, len(arrays["input_ids"]), micro_batch_size):
        inputs = to_inputs(arrays, slice(first, first + micro_batch_size))
        logits, labels, sentence_logits = masked_logits(model, inputs)
        sentence_labels = inputs["next_sentence_label"]
        losses.append(torch.nn.functional.cross_entropy(logits, labels, reduction="none"))
        correct.append(logits.argmax(1) == labels)
        sentence_losses.append(torch.nn.functional.cross_entropy(sentence_logits, sentence_labels, reduction="none"))
        sentences_correct.append(sentence_logits.argmax(1) == sentence_labels)
    scores = {
        "eval_mlm_loss": losses,
        "eval_mlm_accuracy": correct,
        "eval_nsp_loss": sentence_losses,
        "eval_nsp_accuracy": sentences_correct,
    }
    return {name: torch.cat(parts).double().mean().item() for name, parts in scores.items()}


class Lamb:
    """LAMB with apex's defaults, in the model's own dtype. Without `trust_ratio` it is AdamW."""

    def __init__(self, model, trust_ratio=True):
        self.named = list(model.named_parameters())
        self.trust_ratio = trust_ratio
        self.moments = {name: (torch.zeros_like(weight), torch.zeros_like(weight)) for name, weight in self.named}

    @torch.no_grad()
    def step(self, count, rate):
        """Returns the gradient's norm before clipping."""
        trained = [(name, weight) for name, weight in self.named if weight.grad is not None]
        norm = torch.stack([weight.grad.norm() for _, weight in trained]).norm().item()
        for name, weight in trained:
            grad = weight.grad.div_(max(1.0, norm))
            m, v = self.moments[name]
            m.lerp_(grad, 0.1)
            v.mul_(0.999).addcmul_(grad, grad, value=0.001)
            direction = (m / (1 - 0.9**count)).div_((v / (1 - 0.999**count)).sqrt_().add_(1e-6))
            ratio = 1.0
            if weight.dim() == 2:
                direction.add_(weight, alpha=0.01)
                if self.trust_ratio:
                    ratio = (weight.norm() / direction.norm()).item()
            weight.sub_(direction, alpha=rate * ratio)
            weight.grad = None
        return norm


class StableAdamW:
    """In the model's own dtype. The defaults are ModernBERT's, and `peak_rate` is the phase's learning_rate."""

    def __init__(self, model, peak_rate, betas=(0.9, 0.98), epsilon=1e-6, weight_decay=1e-5, max_grad_norm=0.0):
        self.named = list(model.named_parameters())
        self.betas, self.epsilon, self.max_grad_norm = betas, epsilon, max_grad_norm
        self.decay_per_rate = weight_decay / peak_rate if peak_rate > 0 else 0.0
        self.moments = {name: (torch.zeros_like(weight), torch.zeros_like(weight)) for name, weight in self.named}
        self.largest_rms = 0.0  # so far. Above 1, it has shortened a tensor's step

    @torch.no_grad()
    def step(self, count, rate):
        """Returns the gradient's norm before clipping."""
        trained = [(name, weight) for name, weight in self.named if weight.grad is not None]
        norm = torch.stack([weight.grad.norm() for _, weight in trained]).norm().item()
        beta1, beta2 = self.betas
        for name, weight in trained:
            grad = weight.grad.div_(max(1.0, norm / self.max_grad_norm) if self.max_grad_norm > 0 else 1.0)
            m, v = self.moments[name]
            m.lerp_(grad, 1 - beta1)
            v.lerp_(grad.square(), 1 - beta2)
            corrected = v / (1 - beta2**count)
            rms = (grad.square() / corrected.clamp(min=self.epsilon**2)).mean().sqrt().item()
            self.largest_rms = max(self.largest_rms, rms)
            direction = (m / (1 - beta1**count)).div_(corrected.sqrt_().add_(self.epsilon))
            if weight.dim() > 1:
                direction.add_(weight, alpha=self.decay_per_rate)
            weight.sub_(direction, alpha=rate / max(1.0, rms))
            weight.grad = None
        return norm
