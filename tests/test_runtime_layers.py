"""The runtime's modules are layers, in the order of its `lib.rs`. Each uses only earlier ones."""

import re

from support import ROOT

SOURCE = ROOT / "capi/runtime/src"
LAYERS = re.findall(r"mod (\w+);", (SOURCE / "lib.rs").read_text())


def used_layers(text, depth):
    """Those named by paths from the crate's root, in a file that is `depth` modules below it."""
    root = r"(?:\bcrate::|(?<!::)\b" + "super::" * depth + ")"
    paths = re.findall(root + r"(\w+|\{[^;]*\})", text)
    return {word for path in paths for word in re.findall(r"(?<!::)\b\w+", path) if word in LAYERS}


def test_no_layer_uses_a_later_one():
    assert sorted(LAYERS) == sorted(path.name for path in SOURCE.iterdir() if path.is_dir())
    upward = []
    for file in SOURCE.glob("*/**/*.rs"):
        parts = file.relative_to(SOURCE).parts
        used = used_layers(file.read_text(), len(parts) - (file.name == "mod.rs"))
        upward += [(parts, layer) for layer in used if LAYERS.index(layer) > LAYERS.index(parts[0])]
    assert upward == []


def test_the_check_sees_each_way_to_name_a_layer():
    text = "crate::graph::Op; crate::{host, base::mode}; super::super::model::f(); super::files"
    assert used_layers(text, 2) == {"graph", "host", "base", "model"}
