"""The values of `REMX_CPU` that this processor can run."""

import platform
from pathlib import Path

NEEDED_FLAGS = {
    "avx512": {"avx512f", "avx512dq"},
    "avx2": {"avx2", "fma", "f16c"},
    "neon": {"asimd"},
    "portable": set(),
}
# Every aarch64 has NEON, and under qemu the file describes the host.
IS_ARM = platform.machine() == "aarch64"
FLAGS = {"asimd"} if IS_ARM else set(Path("/proc/cpuinfo").read_text().split())
LEVELS = [level for level, flags in NEEDED_FLAGS.items() if flags <= FLAGS]
