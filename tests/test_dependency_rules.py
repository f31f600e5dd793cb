import json

import pytest

from support import ROOT
from support.dependency_rules import MAY_DEPEND_ON, Workspace

# Folder: the folders that it depends on. `outside` stands for crates from a registry.
SOUND = {
    "core/abi": [],
    "core/registry": ["core/abi"],
    "core/sdk": ["core/abi"],
    "capi/runtime": ["core/registry", "outside/rayon"],
    "capi/libmxnet": ["capi/runtime"],
    "plugins/nn/spec": ["core/sdk"],
    "plugins/nn": ["core/sdk", "plugins/nn/spec"],
    "ops-cpu": ["core/sdk", "plugins/nn/spec"],
    "ops-cpu/part": ["core/sdk"],
    "core/passes": ["core/sdk"],
    "outside/gemm": ["outside/rayon"],
    "outside/rayon": [],
}
CDYLIBS = {"capi/libmxnet", "plugins/nn", "ops-cpu"}


def write_workspace(root, crates):
    members = json.dumps([folder for folder in crates if not folder.startswith("outside")])
    (root / "Cargo.toml").write_text(f'[workspace]\nmembers = {members}\nexclude = ["outside"]\n')
    for folder, dependencies in crates.items():
        kinds = ["cdylib", "rlib"] if folder in CDYLIBS else ["rlib"]
        lines = [
            f'[package]\nname = "{(root / folder).name}"\nversion = "0.1.0"',
            f'[lib]\npath = "lib.rs"\ncrate-type = {json.dumps(kinds)}',
            "[dependencies]",
            *(f'{(root / other).name}.path = "{root / other}"' for other in dependencies),
        ]
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / "Cargo.toml").write_text("\n".join(lines))
        (root / folder / "lib.rs").touch()
    return Workspace(root)


def test_workspace_keeps_the_rules():
    workspace = Workspace(ROOT)
    assert workspace.violations() == []
    assert set(workspace.roles.values()) >= set(MAY_DEPEND_ON) - {"spec"}


def test_checker_accepts_a_sound_workspace(tmp_path):
    assert write_workspace(tmp_path, SOUND).violations() == []


@pytest.mark.parametrize(
    ("crate", "dependency", "violation"),
    [
        ("plugins/nn", "capi/runtime", "nn must not depend on runtime"),
        ("plugins/nn/spec", "core/registry", "spec must not depend on registry"),
        ("ops-cpu", "plugins/nn", "ops-cpu must not depend on nn"),
        ("capi/libmxnet", "plugins/nn", "libmxnet must not depend on nn"),
        ("capi/runtime", "core/sdk", "runtime must not depend on sdk"),
        ("capi/libmxnet", "outside/rayon", "libmxnet must not link rayon"),
        ("ops-cpu", "outside/gemm", "ops-cpu must not link rayon"),
        ("ops-cuda", "ops-cpu/part", "ops-cuda must not use a part of ops-cpu"),
        ("core/passes", "plugins/nn/spec", "passes must not depend on spec"),
        ("misc", "core/abi", "misc is in no folder that the layout knows"),
    ],
)
def test_checker_catches(tmp_path, crate, dependency, violation):
    crates = SOUND | {crate: [*SOUND.get(crate, []), dependency]}
    assert write_workspace(tmp_path, crates).violations() == [violation]


@pytest.mark.parametrize("code", ['request.param::<Option<i32>>("axis")', 'node.attr("axis")'])
def test_checker_catches_a_backend_that_reads_a_parameter_by_string(tmp_path, code):
    workspace = write_workspace(tmp_path, SOUND)
    (tmp_path / "ops-cpu/lib.rs").write_text(code)
    assert workspace.violations() == ["ops-cpu must take parameters from a spec crate"]
