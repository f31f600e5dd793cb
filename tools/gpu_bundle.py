"""Packs what `tools/on-gpu` needs on a machine with only Python, NumPy and CUDA's libraries."""

import argparse
import gzip
import importlib.util
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import fashion_data

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ["capi/python/remx", "ops-cuda/tests/on_gpu", "benchmarks/engines", "examples"]
FILES = ["tools/on-gpu", "tests/reliability/random_graphs.py"]
FILES += ["tests/ecosystem/vision.py", "tests/ecosystem/workload.py"]
# The frontend, and what it imports.
PACKAGES = ["mxnet", "requests", "urllib3", "idna", "certifi", "charset_normalizer"]
EXAMPLES = {"train": 20_000, "t10k": 5_000}
MOST_BYTES = 50_000_000


def copy_python(source: Path, target: Path) -> None:
    for file in [*source.rglob("*.py"), *source.glob("*.pem")]:
        place = target / file.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, place)


def copy_libraries(release: Path, target: Path) -> None:
    target.mkdir(parents=True)
    examples = [release / "libswish.so", release / "libgpu_kernel.so"]
    for library in [release / "libmxnet.so", *release.glob("lib*remx*.so"), *examples]:
        subprocess.run(["strip", "-o", target / library.name, library], check=True)


def copy_data(target: Path) -> None:
    target.mkdir(parents=True)
    for split, count in EXAMPLES.items():
        images, labels = fashion_data.load(fashion_data.locate(None), split)
        arrays = {"images-idx3": (images[:count, 0] * 255).round(), "labels-idx1": labels[:count]}
        for name, array in arrays.items():
            header = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape)
            contents = gzip.compress(header + array.astype("uint8").tobytes())
            (target / f"{split}-{name}-ubyte.gz").write_bytes(contents)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the folder of the built libraries")
    parser.add_argument("output", type=Path, help="a path that ends in .tar.gz")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "remx-gpu")
        for source in SOURCES:
            copy_python(ROOT / source, bundle / source)
        for package in PACKAGES:
            spec = importlib.util.find_spec(package)
            if spec is None or spec.origin is None:
                sys.exit(f"error: the package {package} is not installed")
            copy_python(Path(spec.origin).parent, bundle / "bundled/python" / package)
        copy_libraries(args.release, bundle / "target/release")
        copy_data(bundle / "bundled/data")
        for file in FILES:
            (bundle / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / file, bundle / file)
        stem = str(args.output.resolve()).removesuffix(".tar.gz")
        size = Path(shutil.make_archive(stem, "gztar", folder)).stat().st_size
    print(f"{args.output}: {size / 1e6:.1f} MB. Unpack it, and run remx-gpu/tools/on-gpu test")
    if size > MOST_BYTES:
        sys.exit(f"error: that is more than {MOST_BYTES // 10**6} MB")


if __name__ == "__main__":
    main()
