"""gpu_bench, on the simulator."""

import itertools
import json
import re

import pytest
from jobs import BUILD, ROOT, run_command, simulated

BENCH = BUILD / "tests/gpu_bench"
SMALL = ["--hidden", 64, "--tokens", 40, "--length", "20,40", "--vocabulary", 100, "--parameters", 20000]


def lines_of(text):
    return re.findall(r"^(\S.*?) +[\d.]+ +[\d.]+ +\d+%  (?:memory|products)$", text, re.MULTILINE)


def included_by(path, top, seen):
    """Adds the headers that a file reaches. One of ours that `top` lacks is an error."""
    for mark, name in re.findall(r'^#include ([<"])(.*)[>"]', path.read_text(), re.MULTILINE):
        if name not in seen:
            seen.add(name)
            if mark == '"':
                included_by(top / name if (top / name).exists() else top / "src" / name, top, seen)


def test_the_manual_s_line_builds_it_with_no_library_but_cuda_s(tmp_path):
    """In a copy of the sources that a bundle has. The simulator needs plain PTX and the shared runtime.

    Compiling every kernel again would take two minutes of CPU, so all but one file of them come from the build.
    """
    simulator = simulated("--card sm_90")
    copied = run_command(["bash", "-c", 'eval "$(grep ^COPIED+= scripts/bundle.sh)"; echo "${COPIED[@]}"']).split()
    run_command(["cp", "-r", "--parents", *copied, tmp_path])
    line = re.search(r"^nvcc (.*)", (ROOT / "docs/gpu-check.md").read_text(), re.MULTILINE)[1]
    line = line.replace("-arch=native", "-arch=compute_90 --no-compress -cudart shared")
    words = run_command(["bash", "-c", f"echo {line}"], cwd=tmp_path).split()

    headers = set()
    for source in (word for word in words if word.endswith((".cu", ".cpp"))):
        included_by(tmp_path / source, tmp_path, headers)
    assert any(name.startswith("kernels/") for name in headers)
    assert not [name for name in headers if "." in name and not re.match(r"cu|(kernels|core|backend|tests)/", name)]

    def compiled(word):
        return BUILD / "kernels/CMakeFiles/bert_kernels_cuda.dir" / f"{word.removeprefix('kernels/')}.o"

    words = [compiled(word) if word.endswith(".cu") and "gather_rows" not in word else word for word in words]
    nvcc = run_command(["bash", "-c", "source scripts/common.sh; find_nvcc"]).strip()
    run_command([nvcc, *words], cwd=tmp_path)
    built, ours = (run_command([*simulator, path, *SMALL, "--repeats", 1]) for path in (tmp_path / "gpu_bench", BENCH))
    assert lines_of(built) == lines_of(ours) and "gather_rows forward" in lines_of(built)


@pytest.mark.parametrize(("family", "optimizer"), [("bert", "lamb"), ("modernbert", "stable_adamw")])
def test_it_runs_every_kernel_that_pretraining_does(job, tmp_path, family, optimizer):
    def kernels_in(profile):
        records = map(json.loads, (tmp_path / profile).read_text().splitlines())
        return {record["name"] for record in records if record["event"] == "kernel"}

    job.config["model"] |= {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 2, "model_type": family}
    job.config["optimizer"] = {"name": optimizer}
    job.run("--stop-after", 1, gpus=f"--profile {tmp_path}/training")
    run_command([*simulated(f"--profile {tmp_path}/bench"), BENCH, *SMALL, "--once", "--model", family])
    assert kernels_in("training") and kernels_in("training") <= kernels_in("bench")


def test_names_choose_the_lines_and_an_old_card_gets_fp16():
    text = run_command([*simulated("--card sm_75"), BENCH, *SMALL, "--repeats", 1, "gelu", "40 backward two"])
    assert lines_of(text) == ["attention 40 backward two_kernels", "gelu forward", "gelu backward"]
    assert "sm_75, fp16" in text


def test_modernbert_has_its_own_sizes_and_both_kinds_of_attention():
    command = [BENCH, "--tokens", 200, "--length", 200, "--model", "modernbert", "--once", "200", "gate"]
    text = run_command([*simulated(), *command])
    assert "hidden size 768 | 200 tokens" in text
    kinds = [f"attention 200 {kind} {way}" for kind in ("global", "local") for way in ("forward", "backward")]
    assert re.findall(r"^ran (.*ward)", text, re.MULTILINE) == [*kinds, "gate forward", "gate backward"]


def test_attention_s_backward_runs_in_one_kernel_where_it_can_and_is_compared(tmp_path):
    command = [BENCH, *SMALL, "--length", "128,129", "--once", "one_kernel"]
    compared = re.findall(r"^ran (.*)\n  its gradient differs", run_command([*simulated(), *command]), re.MULTILINE)
    assert compared == ["attention 128 backward one_kernel"]
    without_it = simulated(f"--profile {tmp_path}/launches --only _values|flash_attend(_backward)?($|<)")
    assert "two backward passes disagree" in run_command([*without_it, *command], status=1)


def test_times_of_the_fallback_product_are_not_passed_off_as_cublaslt_s():
    command = [*simulated("--inject refuse-all"), BENCH, *SMALL, "--once", "qkv forward"]
    assert "cuBLASLt refused a product from 64 to 192" in run_command(command, status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--hidden", "100"], "multiple of --head-size"),
        (["--length", "128,"], "--length cannot be ''"),
        (["--tokens", "1e3"], "--tokens cannot be '1e3'"),
        (["--dropout", "nan"], "--dropout cannot be"),
        (["--precision", "bf16"], "needs sm_80"),
        (["--model", "roberta"], "--model cannot be 'roberta'"),
        (["--fast"], "no option --fast"),
        (["--once", "atention"], "such a NAME"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    assert message in run_command([*simulated("--card sm_75"), BENCH, *SMALL, *arguments], status=2)


def test_more_sequences_than_a_sum_has_parts_leave_the_bias_gradient_to_its_own_kernel(tmp_path):
    """With heads of 32, the working space has room for more rows of sums than are ever added up. No kernel runs."""
    sizes = ["--hidden", 384, "--head-size", 32, "--length", 128, "--tokens", 2048 * 128, "--parameters", 8]
    simulator = simulated(f"--profile {tmp_path}/launches --only nothing")
    command = [*simulator, BENCH, "--once", *sizes, "--vocabulary", 16, "one_kernel"]
    run_command(command, status=(0, 1))  # it goes on to compare results that were never computed
    names = [line for line in (tmp_path / "launches").read_text().splitlines() if '"event": "kernel"' in line]
    after = next(second for first, second in itertools.pairwise(names) if "backward_whole" in first)
    assert "sum_part_of_rows" in after
