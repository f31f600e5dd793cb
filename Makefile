# make demo [DATA=folder]   train, export and reload a CNN; load a plugin and a CustomOp
# make test                 every lint and every test
# make bench-train          one epoch of Fashion-MNIST on stock MXNet and on remx
# make bench-extensions     a Python operator beside stock, and a user's operator beside ours
# PYTHON=path chooses the interpreter that .venv is made from.

PYTHON ?= $(shell .ci/find-python)
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# The example crates are outside the workspace, but share its build folder.
export CARGO_TARGET_DIR ?= $(CURDIR)/target
RELEASE := $(CARGO_TARGET_DIR)/release
EXAMPLES := --manifest-path examples/Cargo.toml
# The shell leaves the ~ of DATA=~/folder alone.
DATA_FOLDER := $(if $(filter ~/%,$(firstword $(DATA))),$(subst ~/,$(HOME)/,$(DATA)),$(DATA))
DATA_OPTION := $(if $(DATA),--data "$(DATA_FOLDER)")

fail = { echo "error: $(1)" >&2; exit 1; }

.PHONY: demo test bench-train bench-extensions build lint-rust lint-python test-rust test-python toolchain
.NOTPARALLEL:

demo: .venv/frontend.stamp build
	$(PIP) install --no-deps .
	$(BIN)/remx run examples/demo.py --plugin "$(RELEASE)/libswish.so" $(DATA_OPTION)

test: lint-python lint-rust test-rust test-python

bench-train: .venv/tests.stamp build
	$(BIN)/python benchmarks/compare_training.py --library "$(RELEASE)/libmxnet.so" $(DATA_OPTION)

bench-extensions: .venv/tests.stamp build
	$(BIN)/python benchmarks/extension_costs.py --release "$(RELEASE)"

build: toolchain
	cargo build --release
	cargo build --release $(EXAMPLES)

lint-rust: toolchain
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 || \
		$(call fail,rustfmt or clippy is missing: run 'rustup component add rustfmt clippy')
	cargo fmt --all --check
	cargo fmt $(EXAMPLES) --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --no-deps -p remx-sdk -p remx-passes
	cargo clippy $(EXAMPLES) --workspace --all-targets -- -D warnings

lint-python: .venv/tests.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test-rust: build
	cargo test --release --workspace

test-python: .venv/tests.stamp build
	$(BIN)/python -m pytest

toolchain:
	@command -v cargo >/dev/null || $(call fail,cargo is missing: install Rust from https://rustup.rs)
	@echo 'int main(void) { return 0; }' | cc -x c - -o /dev/null -lstdc++ 2>/dev/null || \
		$(call fail,cc cannot link with libstdc++: install g++ (Debian: apt-get install g++))

.venv/frontend.stamp: examples/requirements.txt
	@"$(PYTHON)" -c 'import sys; assert sys.version_info >= (3, 10)' 2>/dev/null || \
		$(call fail,Python 3.10 or later is missing: install it or set PYTHON=path)
	@"$(PYTHON)" -m venv --clear .venv || \
		$(call fail,cannot make a virtual environment (Debian: apt-get install python3-venv))
	$(PIP) install -r examples/requirements.txt
	$(PIP) install --no-deps mxnet==1.9.1
	@touch $@

# Stock MXNet is the reference, and runs unaided only up to NumPy 1.23 and Python 3.11.
.venv/tests.stamp: tests/requirements.txt .venv/frontend.stamp
	@$(BIN)/python -c 'import sys; sys.exit(sys.version_info >= (3, 12))' || \
		$(call fail,comparing with stock MXNet needs Python 3.10 or 3.11. Install one \
		(uv python install 3.11; pyenv install 3.11) and delete .venv)
	$(PIP) install -r tests/requirements.txt
	@touch $@
