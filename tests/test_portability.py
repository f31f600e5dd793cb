"""Code for one instruction set stands only in modules named `simd`."""

import re

from support import ROOT

X86 = re.compile(r"x86|target_feature|\b_mm\d*_")
# The `try` block around C++ libraries, which Rust cannot express. It has a portable twin.
EXCEPTIONS = ["plugins/libapi/src/exceptions.rs"]


def test_x86_code_keeps_to_simd_modules():
    folders = ("core", "capi", "plugins", "ops-*")
    sources = [file.relative_to(ROOT) for top in folders for file in ROOT.glob(f"{top}/**/*.rs")]
    outside = [file for file in sources if not {"simd", "simd.rs", "target"} & set(file.parts)]
    assert [str(file) for file in outside if X86.search((ROOT / file).read_text())] == EXCEPTIONS
