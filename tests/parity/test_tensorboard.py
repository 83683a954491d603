import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

TAGS = {"loss": "loss", "lr": "lr", "epoch": "epoch", "samples_per_second": "sequences_per_second"}


def read_events(job, phase):
    return EventAccumulator(str(job.output / "tensorboard" / f"phase-{phase}")).Reload()


def test_tensorboard_reads_the_events(job):
    job.run(ranks=2)
    for phase in (1, 2):
        events = read_events(job, phase)
        steps = [record for record in job.steps() if record["phase"] == phase]
        for tag, key in TAGS.items():
            assert [event.step for event in events.Scalars(f"train/{tag}")] == [1, 2, 3, 4]
            assert [event.value for event in events.Scalars(f"train/{tag}")] == pytest.approx([s[key] for s in steps])
        assert events.Scalars("eval/mlm_loss")[0].value == pytest.approx(job.evaluations()[phase - 1]["eval_mlm_loss"])
        (content,) = events.PluginTagToContent("hparams").values()
        assert HParamsPluginData.FromString(content).session_start_info.hparams["world_size"].string_value == "2"


def test_steps_that_are_done_again_show_once(job):
    job.run("checkpoint.every_steps=1", "--stop-after", 3)
    for lost in (2, 3):
        shutil.rmtree(job.checkpoint(1, lost))
    job.run()
    assert [event.step for event in read_events(job, 1).Scalars("train/loss")] == [1, 2, 3, 4]
