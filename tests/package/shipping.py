"""docs/shipping.md, step by step. It shares the build of the guide's test."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest import mock

from support import ROOT

PAGE = (ROOT / "docs/shipping.md").read_text()
# As for the guide's builds, so that only the crate itself compiles.
CARGO_CONFIG = "[profile.release.package.abi_stable]\nopt-level = 3\n"
PRINT_RESULT = "import remx, mxnet as mx; print(mx.npx.mish(mx.np.array(100)))"
BUILD_SDIST = (
    "import sys; sys.path += ['remx-sdk']; import remx_build; remx_build.build_sdist('..')"
)


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@mock.patch.dict(os.environ, CARGO_TARGET_DIR="target")
def ship_and_edit(environment):
    """The working directory is the crate that `remx plugin new mish` has made."""
    Path(".cargo").mkdir()
    Path(".cargo/config.toml").write_text(CARGO_CONFIG)
    manifest = Path("Cargo.toml")
    manifest.write_text(manifest.read_text() + blocks("toml")[0].replace("scipy", "numpy"))
    try:
        environment.pip("install", "--no-index", ".")
        assert "mish 0.1.0 at" in " ".join(environment.run("remx", "doctor").stdout.split())
        report = environment.output(*shlex.split(blocks("sh")[1]), "--seconds=0.01")
        assert "mish takes" in report
        environment.output("python", "-c", "\n".join(blocks("python")))
        assert environment.output("python", "-c", PRINT_RESULT) == "100.0"

        environment.pip("install", "--no-index", "--editable", ".")
        assert environment.output("python", "-c", PRINT_RESULT) == "2.0"
    finally:
        environment.pip("uninstall", "--yes", "acme-mish")
    assert "has no attribute 'mish'" in environment.failure("python", "-c", PRINT_RESULT)

    environment.pip("wheel", "--no-index", "--no-deps", ".")
    assert len(list(Path().glob("acme_mish-0.1.0-py3-none-manylinux_2_*.whl"))) == 1
    subprocess.run([sys.executable, "-c", BUILD_SDIST], check=True)
    with tarfile.open("../acme_mish-0.1.0.tar.gz") as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"PKG-INFO", "pyproject.toml", "src/lib.rs", "remx-sdk/remx_build.py"} <= names
    assert not [name for name in names if re.search("target|library-path|whl", name)]

    for example, crate in (("graph-pass", "core/passes"), ("rust-program", "capi/rust")):
        environment.output("remx", "plugin", "new", "--example", example, "copy")
        assert f'"remx-sdk/{crate}"' in Path("copy/Cargo.toml").read_text()
        assert Path("copy/remx-sdk", crate, "src/lib.rs").is_file()
        shutil.rmtree("copy")

    aborting = ["cargo", "rustc", "--release", "--", "-Cpanic=abort"]
    refusal = subprocess.run(aborting, capture_output=True, text=True).stderr
    assert 'error: with `panic = "abort"`' in refusal
