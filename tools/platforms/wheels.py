"""Builds the wheels for the platforms that are named, or for all, into dist/."""

import argparse
import os
import sys
from pathlib import Path

import audit
from toolchains import PLATFORMS, ROOT, Platform, cargo, run

DIST = ROOT / "dist"


def build(platform: Platform) -> Path:
    cargo(platform, "build")
    pattern = f"remx-*-{platform.wheel_tag}.whl"
    for former in DIST.glob(pattern):
        former.unlink()
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--disable-pip-version-check"]
    tag = f"--config-settings=--build-option=--plat-name={platform.wheel_tag}"
    env = os.environ | {"REMX_PREBUILT": str(platform.release / platform.host_library)}
    run(*pip, "--no-deps", "--no-build-isolation", tag, "--wheel-dir", DIST, ROOT, env=env)
    (wheel,) = DIST.glob(pattern)
    if problems := audit.problems(wheel):
        wheel.unlink()
        sys.exit(f"error: {wheel.name} would break its tag:\n  " + "\n  ".join(problems))
    print(f"{wheel.relative_to(ROOT)}: {wheel.stat().st_size / 1e6:.1f} MB")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PLATFORM", help=", ".join(PLATFORMS))
    names = parser.parse_args().names or list(PLATFORMS)
    if unknown := [name for name in names if name not in PLATFORMS]:
        parser.error(f"there is no platform {unknown[0]}; there are: {', '.join(PLATFORMS)}")
    for name in names:
        build(PLATFORMS[name])


if __name__ == "__main__":
    main()
