"""The profiles of BERT-large in bf16 that the tests and the report share."""

from profiles import Launches, Profile, profile_workload

HIDDEN = 1024
HEADS = 16
LAYERS = 24
LENGTHS = (128, 512)
MICRO_BATCH_TOKENS = 16384  # what `micro_batch_size: auto` aims for on a GPU
SAMPLE_TOKENS = 512  # enough for counts per token: the layer's biases and gains add only 0.03 H to each
NOTHING = "^$"
OPTIMIZER = "^(?!.*exact_sums)"
ONE_KERNEL = ("--one-kernel-attention",)
WITH_EPILOGUES = (*ONE_KERNEL, "--gelu-epilogues")


def sample(length: int) -> tuple[int, ...]:
    return (length,) * (SAMPLE_TOKENS // length)


def micro_batch(length: int) -> tuple[int, ...]:
    return (length,) * (MICRO_BATCH_TOKENS // length)


def layer(length: int, tactics: tuple[str, ...] = ()) -> Profile:
    return profile_workload("layer", sample(length), tactics=tactics)


def attention_without_dropout(length: int, tactics: tuple[str, ...] = ()) -> Launches:
    return profile_workload("layer", sample(length), dropout=0, only="flash_", tactics=tactics).kernels.named("flash_")


def ends(length: int) -> Profile:
    return profile_workload("ends", sample(length))


def update() -> Profile:
    return profile_workload("update")


def bytes_per_parameter(pattern: str) -> float:
    """Of the kernels of update() whose names match."""
    return update().kernels.named(pattern).distinct_bytes() / update().parameters


def whole_model(length: int, card: str = "sm_80") -> Profile:
    """At a real micro-batch, with sizes but no counts."""
    return profile_workload("whole", micro_batch(length), only=NOTHING, card=card)


def in_hiddens(byte_count: int, tokens: int) -> float:
    """As a multiple of H 16-bit values per token."""
    return byte_count / (2 * HIDDEN * tokens)


def layer_traffic(length: int, tactics: tuple[str, ...] = ()) -> float:
    profile = layer(length, tactics)
    return in_hiddens(profile.bytes_without_partial_sums(), profile.tokens)


def partial_sum_traffic() -> float:
    """At a real micro-batch. It depends on the tokens, and not on their sequences' length."""
    profile = profile_workload("layer", micro_batch(LENGTHS[0]), only="add_parts")
    return in_hiddens(profile.kernels.partial_sum_bytes(), profile.tokens)


def dropout_shares(length: int, tactics: tuple[str, ...] = ()) -> dict[str, float]:
    """Of each attention kernel's instructions."""
    without = attention_without_dropout(length, tactics).by_name()
    return {
        name: 1 - without[name].total("instructions") / launches.total("instructions")
        for name, launches in layer(length, tactics).kernels.named("flash_").by_name().items()
    }
