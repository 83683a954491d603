"""Shards as people have them, and shards that are broken."""

import fcntl

import h5py
import numpy as np
import pytest
from jobs import Job, contents, small_config
from shards import random_rows, write_shard


def job_on(folder, data, **phase):
    config = small_config()
    config["phases"] = [
        {"train_data": str(data), "sequence_length": 16, "global_batch_size": 8, "steps": 3, "learning_rate": 0.01}
        | phase
    ]
    return Job(folder, config)


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda name, array: array, {"compression": None}),
        (lambda name, array: array.astype(np.int64), {"chunks": True, "shuffle": True, "fletcher32": True}),
        (lambda name, array: array.astype(">u2"), {}),
        (lambda name, array: array.astype(bool) if name == "input_mask" else array, {}),
        (lambda name, array: array.reshape(len(array), -1), {}),
        (lambda name, array: np.pad(array, ((0, 0), (0, 5))) if array.ndim == 2 else array, {}),
    ],
)
def test_storage_does_not_change_the_result(tmp_path, convert, options):
    arrays = random_rows(30)
    clean = job_on(tmp_path / "clean", write_shard(tmp_path / "clean.hdf5", arrays))
    stored = {name: convert(name, array) for name, array in arrays.items()}
    other = job_on(tmp_path / "other", write_shard(tmp_path / "other.h5", stored, **options))
    clean.run()
    other.run()
    assert other.results() == clean.results()


def test_an_epoch_scores_every_row_once(tmp_path):
    for index, rows in enumerate([7, 0, 12, 5]):
        write_shard(tmp_path / "data" / f"x_training_{index}.hdf5", random_rows(rows, seed=index), compression=None)
    job = job_on(tmp_path, tmp_path / "data", eval_data=str(tmp_path / "data"), steps=None, epochs=2, learning_rate=0)
    job.run("model.hidden_dropout_prob=0", "model.attention_probs_dropout_prob=0", ranks=3)
    losses = [record["nsp_loss"] for record in job.steps()]
    assert [record["epoch"] for record in job.steps()] == [1, 1, 1, 2, 2, 2]
    assert np.mean(losses[:3]) == pytest.approx(job.evaluations()[0]["eval_nsp_loss"], rel=1e-6)
    assert np.mean(losses[3:]) == pytest.approx(job.evaluations()[0]["eval_nsp_loss"], rel=1e-6)
    assert losses[:3] != losses[3:]


def test_it_takes_no_lock_and_writes_nothing_beside_the_shards(tmp_path):
    shard = write_shard(tmp_path / "data" / "x.hdf5", random_rows(30))
    before = contents(tmp_path / "data")
    with shard.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        # Some sites' modules set this.
        job_on(tmp_path, tmp_path / "data").run(environment={"HDF5_USE_FILE_LOCKING": "TRUE"})
    assert contents(tmp_path / "data") == before


@pytest.mark.parametrize("pattern", ["", "*"])
def test_shards_are_found_by_content(tmp_path, pattern):
    data = tmp_path / "data"
    for index, name in enumerate(["part-00000-of-00003", "part-00001-of-00003.hdf", "part_2.hdf5"]):
        write_shard(tmp_path / "clean" / f"{index}.hdf5", random_rows(9, seed=index))
        write_shard(data / name, random_rows(9, seed=index))
    write_shard(data / "part_eval_10k.hdf5", random_rows(5, seed=9))
    write_shard(data / "tf_model.h5", {"weights": np.zeros(3)})
    for copy in ("part_2.hdf5.1", "part_3.hdf5.part"):
        (data / copy).write_bytes((data / "part_2.hdf5").read_bytes()[:500])
    for beside in ("shards.chk", "part_2.hdf5.md5", "part_2.hdf5.lock", "vocab.txt"):
        (data / beside).write_text("" if beside.endswith("lock") else "not a shard\n")
    clean, job = job_on(tmp_path / "a", tmp_path / "clean"), job_on(tmp_path / "b", data / pattern)
    assert "left out" not in clean.run()
    log = job.run()
    assert job.results() == clean.results() and "27 sequences in 3 shards" in log
    for name in ("tf_model.h5", "part_2.hdf5.1", "part_eval_10k.hdf5"):
        assert f"first {data / name}" in log


@pytest.mark.parametrize("name", ["part-1.hdf5", "part-1", "other.h5"])
def test_a_broken_shard_is_never_left_out(tmp_path, name):
    whole = write_shard(tmp_path / "data" / "part-0.hdf5", random_rows(9)).read_bytes()
    (tmp_path / "data" / name).write_bytes(whole[:500])
    assert f"{name} is truncated" in job_on(tmp_path, tmp_path / "data").error()


def test_rows_with_nothing_masked_train(tmp_path):
    arrays = random_rows(8)
    arrays["masked_lm_positions"][:] = 0
    job = job_on(tmp_path, write_shard(tmp_path / "x.hdf5", arrays))
    job.run()
    assert [record["mlm_loss"] for record in job.steps()] == [0, 0, 0]
    job_on(tmp_path / "no task at all", tmp_path / "x.hdf5", sentence_task="none").run()


@pytest.mark.parametrize(
    ("dataset", "column", "value", "message"),
    [
        ("input_ids", 1, 146, "id 146, outside the vocabulary of 146"),
        ("input_ids", 1, -1, "id -1"),
        ("input_ids", 1, 2**32 + 1, "outside the vocabulary"),
        ("masked_lm_ids", 0, 146, "masked_lm_ids holds the id 146"),
        ("segment_ids", 0, 2, "type_vocab_size is 2"),
        ("masked_lm_positions", 0, 16, "outside the row's"),
        ("masked_lm_positions", slice(0, 2), 1, "holds 1 twice"),
        ("input_mask", 1, 0, "not ones followed by zeros"),
        ("input_mask", slice(None), 0, "marks no token"),
        ("next_sentence_labels", ..., 2, "not 0 or 1"),
    ],
)
def test_a_bad_row_is_named(tmp_path, dataset, column, value, message):
    arrays = {name: array.astype(np.int64) for name, array in random_rows(30).items()}
    arrays[dataset][29, column] = value
    job = job_on(tmp_path, write_shard(tmp_path / "x.hdf5", arrays))
    error = job.error()
    assert "x.hdf5 row 29: " in error and message in error
    assert not job.output.exists()


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def dangle(path):
    path.unlink()
    path.symlink_to("gone.hdf5")


def rewrite(compression="gzip", **changes):
    arrays = {name: array for name, array in (random_rows(30) | changes).items() if array is not None}
    return lambda path: write_shard(path, arrays, compression)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate, "is truncated or is not an HDF5 file (truncated file"),
        (dangle, "No such file"),
        (lambda path: path.write_text("not HDF5"), "not an HDF5 file (file signature not found)"),
        (rewrite("lzf"), "compressed with lzf"),
        (rewrite(segment_ids=None), "no dataset segment_ids"),
        (rewrite(input_ids=np.ones((30, 16))), "does not hold plain integers"),
        (rewrite(next_sentence_labels=np.ones(29, int)), "shape [29], where [30]"),
        (lambda path: write_shard(path, random_rows(30, width=17)), "17 tokens, and the phase's sequence_length is 16"),
    ],
)
def test_a_bad_shard_of_phase_2_stops_phase_1_before_it_starts(tmp_path, damage, message):
    paths = [write_shard(tmp_path / "data" / f"x_{index}.hdf5", random_rows(30)) for index in range(4)]
    damage(paths[3])
    job = job_on(tmp_path, paths[0])
    job.config["phases"].append(job.config["phases"][0] | {"train_data": str(tmp_path / "data")})
    error = job.error(ranks=2)
    assert "x_3.hdf5" in error and message in error and "(rank 1 on " in error
    assert not job.output.exists()


def test_missing_data_of_phase_2_names_its_line(job):
    job.config["phases"][1]["train_data"] = "absent"
    error = job.error(ranks=3)
    assert "run.yaml line" in error and "phases.2.train_data: nothing is at absent" in error
    assert not job.output.exists()


def test_a_damaged_chunk_is_named(tmp_path):
    path = write_shard(tmp_path / "x.hdf5", random_rows(30))
    with h5py.File(path) as shard:
        offset = shard["input_ids"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(offset + 10)
        file.write(bytes(20))
    assert "rows 0 to 29 of input_ids are damaged" in job_on(tmp_path, path).error()


def test_a_fault_found_while_training_saves_first(tmp_path):
    # 64 one-block shards make two windows, and the bad row lies in the second.
    for index in range(64):
        write_shard(tmp_path / "data" / f"x_{index:02}.hdf5", random_rows(2, seed=index))
    unbroken = job_on(tmp_path / "unbroken", tmp_path / "data", steps=16)
    unbroken.run(ranks=2)
    for index in range(1, 64):
        path = tmp_path / "data" / f"x_{index:02}.hdf5"
        arrays = random_rows(2, seed=index)
        arrays["input_ids"][1, 0] = 999
        write_shard(path, arrays)
        job = job_on(tmp_path / str(index), tmp_path / "data", steps=16)
        assert f"{path.name} row 1" in job.error(ranks=2)
        write_shard(path, random_rows(2, seed=index))
        state, _, step = job.status()
        if step >= 8:
            break
    assert state == "failed" and step >= 8
    assert job.saved_steps(1) == [step]
    job.run("--accept-changes", ranks=2)
    assert job.results() == unbroken.results()
