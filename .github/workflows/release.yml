# Builds the wheels, and tests each on its own system. NOT YET RUN: only `actionlint` has checked it.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # The Linux wheels need the old glibc's sysroot, and the Windows wheel the toolchain that it is tested with.
  cross:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: mamba-org/setup-micromamba@v2
        with: { init-shell: none }
      - run: make wheels PLATFORMS="linux-x86_64 linux-aarch64 windows"
      - run: make test-old-linux
      - uses: actions/upload-artifact@v4
        with: { name: wheels-cross, path: dist/*.whl }
      - uses: actions/upload-artifact@v4
        with: { name: recorded, path: target/cross/operators.pickle }

  macos:
    runs-on: macos-14
    env:
      RUSTFLAGS: -Cstrip=symbols
      MACOSX_DEPLOYMENT_TARGET: "13.0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: pip wheel --no-deps --wheel-dir dist --config-settings=--build-option=--plat-name=macosx_13_0_arm64 .
      - run: pip install lief && python tools/platforms/audit.py dist/*.whl
      - uses: actions/upload-artifact@v4
        with: { name: wheels-macos, path: dist/*.whl }

  test:
    needs: [cross, macos]
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-24.04, plugin: libswish.so, cpp: operators.so, linking: -fPIC }
          - { system: ubuntu-24.04-arm, plugin: libswish.so, cpp: operators.so, linking: -fPIC }
          - { system: macos-14, plugin: libswish.dylib, cpp: operators.dylib, linking: -fPIC }
          - { system: windows-2022, plugin: swish.dll, cpp: operators.dll, linking: -static }
    runs-on: ${{ matrix.system }}
    defaults:
      run: { shell: bash }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/download-artifact@v4
        with: { path: dist, merge-multiple: true }
      - run: cargo build --release --locked
      - run: cargo test --release --locked --workspace --tests --config .cargo/unit-tests.toml
      - run: cargo build --release --manifest-path examples/Cargo.toml --package swish --target-dir target
      - run: "pip install --no-deps --only-binary=:all: --platform manylinux2014_x86_64 --target stock mxnet==1.9.1"
      - run: >
          g++ -std=c++11 -shared ${{ matrix.linking }} -I stock/mxnet/include -o ${{ matrix.cpp }}
          plugins/libapi/tests/fixtures/operators.cc stock/mxnet/src/lib_api.cc
      - run: pip install numpy requests pytest && pip install --no-index --find-links dist remx
      - run: >
          remx run -m pytest --confcutdir tests/platforms tests/platforms
          --recorded=dist/operators.pickle --plugin=target/release/${{ matrix.plugin }} --cpp=${{ matrix.cpp }}
