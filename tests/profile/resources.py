"""What ptxas gave each kernel of a built program, and the occupancy that follows."""

import functools
import math
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from profiles import Record

SHARED_KIB = {"sm_80": 164, "sm_90": 228}  # of a multiprocessor
MULTIPROCESSORS = {"sm_80": 108, "sm_90": 132}
MAX_WARPS = 64


@dataclass(frozen=True)
class Resources:
    registers: int
    local_bytes: int  # of a thread's stack and other local memory, which is where spills go


def find_cuobjdump() -> str:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bert_pretrain" / "wheels"
    fetched = sorted(cache.glob("nvidia-cuda-cuobjdump*[0-9]/nvidia/*/bin/cuobjdump"))
    program = str(fetched[-1]) if fetched else shutil.which("cuobjdump")
    if not program:
        raise FileNotFoundError("cuobjdump is missing: scripts/test.sh fetches it")
    return program


@functools.cache
def read_resources(program: Path) -> dict[str, dict[str, Resources]]:
    """By architecture, then by mangled name."""
    listing = subprocess.check_output([find_cuobjdump(), "--dump-resource-usage", program], text=True)
    found: dict[str, dict[str, Resources]] = {}
    for section in listing.split("Fatbin elf code:")[1:]:
        kernels = found.setdefault(re.findall(r"arch = (sm_\d+)", section)[0], {})
        for name, line in re.findall(r"Function (\S+):\n(.*)", section):
            usage = {key: int(value) for key, value in re.findall(r"(\w+):(\d+)", line)}
            kernels[name] = Resources(usage["REG"], usage["STACK"] + usage["LOCAL"])
    return found


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def warps_of(launch: Record) -> int:
    return round_up(math.prod(launch["block"]), 32) // 32


def blocks_of(launch: Record) -> int:
    return int(math.prod(launch["grid"]))


def resident_blocks(launch: Record, registers: int, card: str) -> int:
    """How many of a launch's blocks one multiprocessor holds, by the rules of the toolkit's cuda_occupancy.h."""
    # Each of four schedulers has 16,384 registers, which warps take 256 at a time. The system keeps 1 KiB a block.
    warps_by_registers = 4 * (16384 // round_up(32 * registers, 256))
    by_shared = SHARED_KIB[card] * 1024 // round_up(launch["shared_bytes"] + 1024, 128)
    return min(min(warps_by_registers, MAX_WARPS) // warps_of(launch), by_shared, 32)
