"""Shards in NVIDIA's layout, made up or read back."""

from pathlib import Path

import h5py
import numpy as np

Arrays = dict[str, np.ndarray]


def random_rows(rows: int, width: int = 16, vocab_size: int = 50, seed: int = 0) -> Arrays:
    """Rows of many lengths and masked counts. Token 0, the padding token, also occurs inside them."""
    rng = np.random.default_rng(seed)
    predictions = max(2, width // 4)
    lengths = rng.integers(3, width + 1, rows)
    lengths[:1] = width
    mask = np.arange(width) < lengths[:, None]
    positions = np.zeros((rows, predictions), np.int32)
    for row, length in enumerate(lengths):
        count = rng.integers(1, min(predictions, length - 1) + 1)
        positions[row, :count] = np.sort(rng.choice(np.arange(1, length), count, replace=False))
    return {
        "input_ids": (rng.integers(0, vocab_size, (rows, width)) * mask).astype(np.int32),
        "input_mask": mask.astype(np.int8),
        "segment_ids": ((np.arange(width) >= lengths[:, None] // 2) & mask).astype(np.int8),
        "masked_lm_positions": positions,
        "masked_lm_ids": (rng.integers(0, vocab_size, positions.shape) * (positions > 0)).astype(np.int32),
        "next_sentence_labels": rng.integers(0, 2, rows).astype(np.int8),
    }


def write_shard(path: Path, arrays: Arrays, compression: str | None = "gzip", **options: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as shard:
        for name, array in arrays.items():
            shard.create_dataset(name, data=array, compression=compression, **options)
    return path


def read_shard(path: Path) -> Arrays:
    with h5py.File(path) as shard:
        return {name: dataset[:] for name, dataset in shard.items()}
