"""C and C++ programs, compiled against our headers, call what no Python test reaches."""

import subprocess
from pathlib import Path

import pytest

from support import REMX_LIBRARY, ROOT

HERE = Path(__file__).parent
COMPILERS = {".c": ["cc", "-std=gnu11", "-pthread"], ".cc": ["c++", "-std=c++11", "-pthread"]}
SOURCES = sorted(path for path in HERE.iterdir() if path.suffix in COMPILERS)


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_client(source, tmp_path):
    program, folder = tmp_path / "client", REMX_LIBRARY.parent
    options = ["-Wall", "-Wextra", "-Werror", "-I", ROOT / "capi/libmxnet/include"]
    linking = ["-L", folder, "-lmxnet", f"-Wl,-rpath,{folder}"]
    subprocess.run(
        [*COMPILERS[source.suffix], *options, source, "-o", program, *linking], check=True
    )
    subprocess.run([program, tmp_path / "file"], check=True, timeout=60)
