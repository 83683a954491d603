"""The manual and the shipped configs stay in step with the programs."""

import re
from pathlib import Path

import pytest
import yaml
from jobs import PROGRAM, ROOT, SAMPLE, Job, run_command, some
from texts import bert_data
from tiny_models import save_model, sentences, write_squad

REFERENCE = (ROOT / "docs/configuration.md").read_text()
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def documented_keys(heading):
    """The names in the first column of the tables under a heading."""
    text = REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [row for table in re.findall(r"^\| key .*\n((?:\|.*\n)+)", text, re.MULTILINE) for row in table.splitlines()]
    return {key for row in rows for key in re.findall(r"`([a-z_0-9]+)`", row.split("|")[1])}


def known_keys(job, prefix=""):
    return set(re.search(r"The keys here are (.*)", job.error(f"{prefix}unknown=1"))[1].split(", "))


@pytest.mark.parametrize(
    ("heading", "prefix"),
    [
        ("Top level", ""),
        ("`phases`", "phases.1."),
        *((f"`{name}`", f"{name}.") for name in ("model", "optimizer", "checkpoint", "eval", "log")),
    ],
)
def test_the_reference_has_exactly_the_parser_s_keys(job, heading, prefix):
    assert documented_keys(heading) == known_keys(job, prefix)


def test_and_exactly_those_of_fine_tuning(tmp_path):
    tasks = ("squad", "classification", "multi_label", "token_classification")
    known = set().union(*(known_keys(Job(tmp_path, {"task": task})) for task in tasks))
    assert known == documented_keys("Fine-tuning") | documented_keys("`phases`") | documented_keys("Top level") - {
        "phases"
    }


def listed_keys(program):
    return yaml.safe_load(run_command([PROGRAM.with_name(program), "--list-keys"]))


def test_the_reference_has_the_defaults_of_the_tables_of_keys():
    """Where a row has a plain value for each of its keys."""
    listed = listed_keys("bert_finetune") | listed_keys("bert_pretrain")
    prefixes = {"Top level": "", "Fine-tuning": "", "`phases`": "phases.N."}
    prefixes |= {f"`{name}`": f"{name}." for name in ("model", "optimizer", "checkpoint", "eval", "log")}
    compared = 0
    for heading, prefix in prefixes.items():
        for row in re.findall(r"^\| `.*", REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0], re.MULTILINE):
            keys, defaults = (re.split(", | or ", cell.strip().replace("`", "")) for cell in row.split("|")[1:3])
            if len(keys) != len(defaults) or not all(re.fullmatch(r"[a-z0-9./-]+", text) for text in defaults):
                continue
            for key, text in zip(keys, defaults, strict=True):
                is_number = re.fullmatch(r"[\d.e-]+", text)
                default = listed[prefix + key]
                assert (float(default) if is_number else default) == (
                    float(text) if is_number else yaml.safe_load(text)
                ), key
                compared += 1
    assert compared > 35


def test_no_family_is_named_outside_its_own_file():
    families = [path.stem for path in (ROOT / "src/model/families").glob("*.cpp")]
    assert {"bert", "albert"} <= set(families)
    # "bert" alone is also the namespace, so it counts only as text or as a part of a name.
    names = "|".join(name for name in families if name != "bert")
    pattern = re.compile(rf'{names}|"bert[."]|is_bert|"bert[a-z]', re.IGNORECASE)
    for folder in ("model", "train", "job", "report", "checkpoint", "device"):
        for path in (ROOT / "src" / folder).rglob("*.*"):
            code = re.sub(r"//.*", "", path.read_text())
            assert path.parent.name == "families" or not pattern.search(code), path


def test_the_recipes_name_files_that_exist():
    paths = re.findall(r"`((?:src|kernels|tests|docs)/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 40
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []


def test_the_reference_has_every_flag():
    flags = set(re.findall(r"--[a-z-]+", run_command([PROGRAM, "--help"])))
    assert {flag for flag in flags if flag not in REFERENCE} <= {"--help"}


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_every_shipped_config_passes_a_dry_run(tmp_path, path):
    """Only its paths are replaced."""
    job = Job(tmp_path, yaml.safe_load(path.read_text()))
    job.config["tokenizer"] = str(SAMPLE / "vocab.txt")
    if "init_from" in job.config:
        is_modern = "ModernBERT" in job.config["init_from"]
        kind, positions = ("ModernBertForMaskedLM", 8192) if is_modern else ("BertForPreTraining", 512)
        save_model(tmp_path / "start", kind, max_position_embeddings=positions)
        job.config["init_from"] = str(tmp_path / "start")
    (tmp_path / "rows.csv").write_text("text,label\nowl,0\nhen,1\n")
    squad = write_squad(tmp_path / "squad.json", [("who", "the owl", 4, "owl")])
    samples = {None: SAMPLE / "seq32", "token_classification": SAMPLE / "entities", "multi_label": SAMPLE / "topics"}
    data = (samples | {"squad": squad, "classification": tmp_path / "rows.csv"})[job.config.get("task")]
    for phase in job.config.get("phases", [job.config]):
        if (phase.get("full_sentences") or "mlm_probability" in phase) and data != tmp_path / "shards":
            (tmp_path / "a.txt").write_text("\n\n".join(sentences(30)))
            data = tmp_path / "shards"
            bert_data("encode", tmp_path / "a.txt", "--tokenizer", SAMPLE / "vocab.txt", "--output", data)
        phase |= dict.fromkeys(["train_data", "eval_data"], str(data))
    assert "are in order" in job.run("--dry-run", "--gpu-memory", "40G")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text(errors="replace")
        headings = {
            re.sub(r"[^\w -]", "", line).lower().replace(" ", "-")
            for line in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        }
        assert not anchor or anchor in headings, (target, anchor)


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text()))
    assert {str(page.relative_to(ROOT)) for page in PAGES} - linked == {"README.md"}


def test_the_pages_that_the_code_cites_exist():
    cited = run_command(
        ["grep", "-rhoE", r"docs/[a-z/-]+\.md", "src", "kernels", "scripts", "configs", "cmake", "docs"]
    )
    assert [page for page in some(cited.split()) if not (ROOT / page).exists()] == []


def test_the_reference_stays_short():
    """It may be a third longer than the 13,665 words of the first release. A new page must make room for itself."""
    assert sum(len(page.read_text().split()) for page in some((ROOT / "docs").glob("*.md"))) <= 13_665 * 4 // 3


def test_includes_run_down_the_architecture_s_table():
    table = re.findall(r"^\| `((?:src/)?\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert {ROOT / folder for folder in table} == {ROOT / "kernels", *filter(Path.is_dir, (ROOT / "src").iterdir())}
    names = [folder.removeprefix("src/") for folder in table]
    for place, folder in enumerate(table):
        for path in (ROOT / folder).rglob("*.*"):
            assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= set(names[place:]), path


@pytest.mark.parametrize(
    ("script", "word"), [("build", "release"), ("lint", "linters"), ("quickstart", "TEXT"), ("test", "every test")]
)
def test_a_script_asked_for_help_does_nothing_else(tmp_path, script, word):
    text = run_command([ROOT / f"scripts/{script}.sh", "--help"], environment={"BERT_BUILD_DIR": str(tmp_path)})
    assert word in text and len(text.splitlines()) < 5 and not any(tmp_path.iterdir())
