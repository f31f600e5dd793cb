"""Builds the C++ fixtures once, against the header and source that the mxnet wheel ships."""

import os
import subprocess
from pathlib import Path

import pytest

FIXTURES = Path(__file__).with_name("fixtures")
COMPILER = os.environ.get("CXX", "c++")


@pytest.fixture(scope="session")
def cpp_library_path(tmp_path_factory):
    import mxnet

    wheel, folder = Path(mxnet.__file__).parent, tmp_path_factory.mktemp("libapi")
    sources = [wheel / "src/lib_api.cc", *sorted(FIXTURES.glob("*.cc"))]
    command = [COMPILER, "-std=c++11", "-fPIC", "-c", f"-I{wheel / 'include'}"]
    compilers = [subprocess.Popen([*command, source], cwd=folder) for source in sources]
    assert [compiler.wait() for compiler in compilers] == [0] * len(sources)
    library = folder / "libfixture.so"
    subprocess.run([COMPILER, "-shared", "-o", library, *folder.glob("*.o")], check=True)
    return str(library)


def _load(path):
    import mxnet

    # Stock cannot load a library twice, and its worker may have been restarted.
    if not hasattr(mxnet.nd, "cpp_pair"):
        mxnet.library.load(path, verbose=False)


@pytest.fixture
def cpp_library(cpp_library_path):
    """The library's path, after loading it here and on stock."""
    from support import STOCK

    _load(cpp_library_path)
    STOCK.call(_load, cpp_library_path)
    return cpp_library_path


@pytest.fixture
def compile_library(tmp_path):
    """Makes a library from a line of C++."""

    def compile_source(source):
        library = tmp_path / "libsmall.so"
        command = [COMPILER, "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        return str(library)

    return compile_source
