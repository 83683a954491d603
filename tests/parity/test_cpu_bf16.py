"""Every family and head in bf16 on the CPU, against transformers in fp64 and within the GPU's bounds."""

import pytest
from peer import to_inputs
from test_against_transformers import BOUNDS, assert_steps_near, make_job, make_model
from test_families import FAMILIES, masked_lm_job
from test_other_models import ALL_FAMILIES, albert_job, classification_job, on_every_classifier, squad_job
from test_tagging import multi_label_job, tagging_job
from tiny_models import save_model


def assert_near_in_bf16(job, model, loss_of, bounds=BOUNDS["bf16"], **launch):
    """With the steps and the rate of the GPU's test."""
    (job.config if "task" in job.config else job.config["phases"][0]).update(steps=3, learning_rate=0.002)
    assert ", bf16)" in job.run("precision=bf16", **launch)
    assert_steps_near(job.steps(), model, loss_of, bounds)


@pytest.mark.parametrize("limit", ["ALL", "AVX512_CORE", "AVX2"])
@pytest.mark.parametrize(
    "shape", [{"hidden_size": 128, "heads": 2}, {"activation": "gelu", "hidden_size": 35, "heads": 5, "width": 131}]
)
def test_bert_with_and_without_the_instructions(tmp_path, shape, limit):
    model = make_model(**shape)
    model.save_pretrained(tmp_path / "start")
    job, arrays = make_job(tmp_path, tmp_path / "start", shape.get("width", 40))
    environment = {"ONEDNN_MAX_CPU_ISA": limit}
    assert_near_in_bf16(job, model, lambda: model(**to_inputs(arrays)).loss, ranks=2, environment=environment)


def test_albert(tmp_path):
    assert_near_in_bf16(*albert_job(tmp_path))


@pytest.mark.parametrize("family", FAMILIES)
def test_masked_lm(tmp_path, family):
    model = save_model(tmp_path / "start", f"{family}ForMaskedLM")
    job, inputs = masked_lm_job(tmp_path, model.config.vocab_size)
    assert_near_in_bf16(job, model, lambda: model(**inputs).loss)
    assert job.evaluations()[0]["eval_mlm_loss"] == pytest.approx(model(**inputs).loss.item(), rel=2e-3)


@pytest.mark.parametrize("family", ALL_FAMILIES)
@pytest.mark.parametrize("make", [squad_job, tagging_job, multi_label_job])
def test_spans_tags_and_several_labels(tmp_path, make, family):
    assert_near_in_bf16(*make(tmp_path, family))


@on_every_classifier
def test_classification_and_regression(tmp_path, family, classes, pairs, keys):
    job, model, inputs = classification_job(tmp_path, family, classes, pairs, keys)
    # A regression squares seven scores that bf16 holds to 0.4% each, on a GPU too. So it has the bound of one op.
    bounds = BOUNDS["bf16"] if classes > 1 else (2e-2, 2e-2)
    assert_near_in_bf16(job, model, lambda: model(**inputs).loss, bounds)
