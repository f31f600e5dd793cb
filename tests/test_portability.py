"""Code for one instruction set stands only in `simd` modules, and for one system in one crate."""

import re

from support import ROOT

X86 = re.compile(r"x86|target_arch|target_feature|\b_mm\d*_")
ONE_SYSTEM = re.compile(r"std::os::|\brustix\b|\bwindows_sys\b|libloading::os|\"/proc/")
# Its tests spell the names of platforms.
NAMES_PLATFORMS = "core/registry/src/format.rs"


def sources_with(pattern):
    folders = ("core", "capi", "plugins", "ops-*")
    sources = [file.relative_to(ROOT) for top in folders for file in ROOT.glob(f"{top}/**/*.rs")]
    ours = [file for file in sources if "target" not in file.parts]
    return [file for file in ours if pattern.search((ROOT / file).read_text())]


def test_x86_code_keeps_to_simd_modules():
    outside = [file for file in sources_with(X86) if not {"simd", "simd.rs"} & set(file.parts)]
    assert list(map(str, outside)) == [NAMES_PLATFORMS]


def test_code_for_one_system_keeps_to_the_platform_crate():
    assert {file.parts[:2] for file in sources_with(ONE_SYSTEM)} == {("capi", "platform")}
