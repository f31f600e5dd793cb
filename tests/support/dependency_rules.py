"""The workspace's dependency rules, checked on what `cargo metadata` reports.

Only normal dependencies count: tests and build scripts put nothing into a shipped library.
"""

import json
import re
import subprocess
from pathlib import Path

CORE_FOLDERS = {
    "core/abi": "abi",
    "core/registry": "registry",
    "core/macros": "macros",
    "core/sdk": "sdk",
    "core/passes": "passes",
    "capi/extension": "extension",
    "capi/files": "files",
    "capi/platform": "platform",
    "capi/recordio": "recordio",
    "capi/runtime": "runtime",
    "capi/libmxnet": "libmxnet",
    "capi/rust": "rust",
}
MAY_DEPEND_ON = {
    "abi": set(),
    "platform": set(),
    "registry": {"abi", "platform"},
    "runtime": {"abi", "files", "platform", "registry"},
    "libmxnet": {"abi", "platform", "recordio", "registry", "runtime"},
    "rust": set(),
    "extension": set(),
    "files": {"abi", "platform"},
    "recordio": {"abi", "files", "platform"},
    "macros": set(),
    "sdk": {"abi", "macros"},
    "passes": {"sdk"},
    "spec": {"abi", "files", "macros", "passes", "sdk", "spec"},
    "plugin": {"abi", "files", "macros", "passes", "platform", "recordio", "sdk", "spec"},
}
BACKENDS = {"ops-cpu", "ops-cuda"}
# The ways to read one of an operator's attributes without its struct.
BY_STRING = re.compile(r"\.(param|attr|attrs)(::<.*>)?\(|\.attrs\.(get|iter)\(|\.attrs\[")
THREAD_POOL_CRATES = {"rayon", "rayon-core"}


class Workspace:
    def __init__(self, root):
        version = subprocess.check_output(["rustc", "-vV"], cwd=root, text=True)
        host = version.split("host: ")[1].split()[0]
        command = ["cargo", "metadata", "--format-version=1", "--filter-platform", host]
        metadata = json.loads(subprocess.check_output(command, cwd=root))
        self.root = Path(metadata["workspace_root"])
        self.packages = {package["id"]: package for package in metadata["packages"]}
        self.roles = {member: self._role(member) for member in metadata["workspace_members"]}
        self.dependencies = {
            node["id"]: [
                dependency["pkg"]
                for dependency in node["deps"]
                if any(use["kind"] is None for use in dependency["dep_kinds"])
            ]
            for node in metadata["resolve"]["nodes"]
        }

    def violations(self):
        found = []
        for member, role in self.roles.items():
            if role is None:
                found.append(f"{self._name(member)} is in no folder that the layout knows")
                continue
            for other in self.dependencies[member]:
                if other in self.roles and self.roles[other] not in MAY_DEPEND_ON[role]:
                    found.append(f"{self._name(member)} must not depend on {self._name(other)}")
                elif other in self.roles and self._top(other) in BACKENDS - {self._top(member)}:
                    found.append(f"{self._name(member)} must not use a part of {self._top(other)}")
            if self._top(member) in BACKENDS and self._reads_by_string(member):
                found.append(f"{self._name(member)} must take parameters from a spec crate")
            if role != "runtime" and THREAD_POOL_CRATES & self._outside_crates(member):
                found.append(f"{self._name(member)} must not link rayon")
        return sorted(found)

    def _name(self, package):
        return self.packages[package]["name"]

    def _is(self, package, kind):
        return any(kind in target["kind"] for target in self.packages[package]["targets"])

    def _folder(self, package):
        return Path(self.packages[package]["manifest_path"]).parent.relative_to(self.root)

    def _top(self, package):
        return self._folder(package).parts[0]

    def _reads_by_string(self, package):
        files = (self.root / self._folder(package)).rglob("*.rs")
        return any(BY_STRING.search(file.read_text()) for file in files)

    def _role(self, package):
        folder = self._folder(package)
        if folder.parts[:1] in [("plugins",), ("ops-cpu",), ("ops-cuda",)]:
            return "plugin" if self._is(package, "cdylib") else "spec"
        return CORE_FOLDERS.get(folder.as_posix())

    def _outside_crates(self, member):
        """The names of the crates that `member` links, not counting those of other members."""
        linked, pending = set(), [member]
        while pending:
            for other in self.dependencies[pending.pop()]:
                if not (other in linked or other in self.roles or self._is(other, "proc-macro")):
                    linked.add(other)
                    pending.append(other)
        return {self._name(package) for package in linked}
