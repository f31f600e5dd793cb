# make demo [DATA=folder]   train, export and reload a CNN; load a plugin and a CustomOp
# make test                 every lint and every test
# make test-ecosystem       packages that build on MXNet, and ONNX, on today's Python and NumPy
# make test-simulator       the slow checks of the CUDA backend, on a simulated GPU
# make test-sanitized       the unit tests of the SDK and the runtime under AddressSanitizer
# make test-gpu [LOGS=dir]  on a GPU: every kernel beside the CPU's, whole steps beside PyTorch's
# make bench-gpu            on a GPU: ResNet-50 and BERT beside PyTorch
# make gpu-bundle           pack those two for a machine without Rust or a network
# make soak                 train and predict for long, and check that nothing grows
# make sweep [SEED=n]       spoiled calls, random graphs and programs, and graphs of a million nodes
# make fuzz                 ten minutes of each parser under cargo-fuzz
# make install PREFIX=dir   the library, its plugins and headers, and a pkg-config file
# make wheels [PLATFORMS=]  dist/*.whl for linux-x86_64, linux-aarch64, windows and macos
# make test-arm             the Rust tests, and the wheel's Python tests, under qemu
# make test-windows         the same under Wine
# make test-old-linux       the demo and the wheel's Python tests on the oldest glibc that it names
# make docs                 write docs/operators.md and docs/shims.md
# make bench [ARGS=...]     remx beside stock MXNet, PyTorch, ONNX Runtime and OpenVINO
# make bench-operators      710 calls of single operators beside stock, in all types
# make bench-scaling        the gain from a second thread, and a model of 16 and 64 cores
# make bench-models         more models, shapes and batch sizes, beside stock
# make bench-recomputation  memory and time of training with MXNET_BACKWARD_DO_MIRROR=1
# make bench-call           one small eager call from C
# make bench-train          one epoch of Fashion-MNIST on stock MXNet and on remx
# make bench-extensions     users' operators beside stock, ours and PyTorch's
# make bench-distributed    ResNet-50's gradients between two workers, beside stock and bare MPI
# make bench-ecosystem      the models of test-ecosystem on stock MXNet and on remx
# PYTHON=path chooses the interpreter that .venv is made from.

PYTHON ?= $(shell .ci/find-python)
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# The example crates are outside the workspace, but share its build folder.
export CARGO_TARGET_DIR ?= $(CURDIR)/target
RELEASE := $(CARGO_TARGET_DIR)/release
EXAMPLES := --manifest-path examples/Cargo.toml
# The shell leaves the ~ of DATA=~/folder alone.
expand_home = $(if $(filter ~/%,$(firstword $(1))),$(subst ~/,$(HOME)/,$(1)),$(1))
DATA_FOLDER := $(call expand_home,$(DATA))
DATA_OPTION := $(if $(DATA),--data "$(DATA_FOLDER)")
PREFIX ?= /usr/local
PREFIX_FOLDER := $(call expand_home,$(PREFIX))
# These packages stay out of .venv's own: with OpenCV there, the frontend takes other paths.
ECOSYSTEM := $(CURDIR)/.venv/ecosystem
ECOSYSTEM_PYTHON := PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX="$(ECOSYSTEM)/bytecode" "$(ECOSYSTEM)/bin/python"
TEST_ECOSYSTEM := PYTHONPATH="$(CURDIR)/capi/python" $(ECOSYSTEM_PYTHON) -m remx run -m pytest tests/ecosystem
PEERS := $(CURDIR)/.venv/peers
WITH_GLUONNLP := PYTHONPATH="$(CURDIR)/.venv/gluonnlp"
MPI := $(CURDIR)/.venv/mpi
WITH_MPI := PATH="$$PATH:$(MPI)/bin"
ON_REMX := MXNET_LIBRARY_PATH="$(RELEASE)/libmxnet.so" PYTHONPATH=tests:examples $(BIN)/python
TEST_PROCESSES ?= 2
SEED ?= 1
LOGS ?= build/gpu-logs
# 12 or 13: which of NVIDIA's wheels the targets for a GPU install.
CUDA = 12
# The start and the end of this SEED's range of seeds.
seeds = $$((($(SEED) - 1) * $(1))) $$(($(SEED) * $(1)))
FUZZ_SECONDS ?= 600

fail = { echo "error: $(1)" >&2; exit 1; }

.PHONY: demo test docs bench-train bench-extensions build lint-rust lint-python test-rust test-python toolchain
.PHONY: install libraries test-ecosystem test-ecosystem-quick bench-ecosystem
.PHONY: mpi bench-distributed bench bench-models bench-recomputation bench-call soak sweep fuzz
.PHONY: bench-operators bench-scaling test-tools
.PHONY: test-sanitized test-simulator test-gpu bench-gpu gpu-bundle
.PHONY: wheels test-arm test-windows test-old-linux
.NOTPARALLEL:

demo: .venv/frontend.stamp build
	$(PIP) install --no-deps .
	$(BIN)/remx run examples/demo.py --plugin "$(RELEASE)/libswish.so" $(DATA_OPTION)

# The downloads wait on the network, and Rust is built meanwhile.
test:
	$(MAKE) lint-python test-tools & tools=$$!; \
		$(MAKE) lint-rust test-rust; rust=$$?; wait $$tools && exit $$rust
	$(MAKE) test-python test-ecosystem-quick

test-tools: .venv/nvrtc.stamp .venv/ecosystem-quick.stamp mpi

docs: .venv/frontend.stamp build
	MXNET_LIBRARY_PATH="$(RELEASE)/libmxnet.so" $(BIN)/python tools/operator_reference.py >docs/operators.md
	$(BIN)/python tools/shim_reference.py >docs/shims.md

bench: .venv/gluonnlp.stamp .venv/peers.stamp libraries
	$(WITH_GLUONNLP) $(BIN)/python benchmarks/engines/compare.py --library "$(RELEASE)/libmxnet.so" \
		--mxnet-python $(BIN)/python --peers-python "$(PEERS)/bin/python" $(ARGS)

bench-operators: .venv/tests.stamp libraries
	$(BIN)/python benchmarks/operator_speed.py $(ARGS) \
		"REMX_LIBRARY='$(RELEASE)/libmxnet.so' PYTHONPATH=capi/python $(BIN)/python -m remx run" \
		"MXNET_LIBRARY_PATH= $(BIN)/python"

bench-scaling: .venv/gluonnlp.stamp libraries
	REMX_LIBRARY="$(RELEASE)/libmxnet.so" PYTHONPATH="capi/python:$(CURDIR)/.venv/gluonnlp" \
		$(BIN)/python benchmarks/scaling.py $(ARGS)

bench-models: .venv/tests.stamp libraries
	$(BIN)/python benchmarks/other_models.py --library "$(RELEASE)/libmxnet.so"

bench-recomputation: .venv/tests.stamp libraries
	$(BIN)/python benchmarks/recomputation.py --library "$(RELEASE)/libmxnet.so"

bench-call: libraries
	cc -O2 benchmarks/eager_call.c -I capi/libmxnet/include -L "$(RELEASE)" -lmxnet \
		-Wl,-rpath,"$(RELEASE)" -o "$(RELEASE)/eager_call"
	"$(RELEASE)/eager_call"

bench-train: .venv/tests.stamp build
	$(BIN)/python benchmarks/compare_training.py --library "$(RELEASE)/libmxnet.so" $(DATA_OPTION)

bench-extensions: .venv/tests.stamp .venv/peers.stamp build
	$(BIN)/python benchmarks/extension_costs.py --release "$(RELEASE)"
	$(BIN)/python benchmarks/extension_speed.py --release "$(RELEASE)" --peers-python "$(PEERS)/bin/python"

bench-distributed: .venv/tests.stamp libraries mpi
	$(WITH_MPI) $(BIN)/python benchmarks/compare_distributed.py --library "$(RELEASE)/libmxnet.so"

bench-ecosystem: .venv/ecosystem-quick.stamp .venv/ecosystem-rest.stamp libraries
	$(ECOSYSTEM_PYTHON) benchmarks/compare_ecosystem.py --library "$(RELEASE)/libmxnet.so"

install: libraries
	tools/install "$(RELEASE)" "$(PREFIX_FOLDER)" "$(DESTDIR)"

libraries: toolchain
	cargo build --release

build: libraries
	cargo build --release $(EXAMPLES)

# With --release, the lints and the build share their build scripts and macros.
lint-rust: toolchain
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 || \
		$(call fail,rustfmt or clippy is missing: run 'rustup component add rustfmt clippy')
	cargo fmt --all --check
	cargo fmt $(EXAMPLES) --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --release --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --release --no-deps -p remx-sdk -p remx-passes -p remx
	cargo clippy --release $(EXAMPLES) --workspace --all-targets -- -D warnings

lint-python: .venv/tests.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test-rust: build
	cargo test --release --workspace --config .cargo/unit-tests.toml

# Rust's sanitizers are unstable, but each toolchain carries them. Naming the target spares the macros.
# Tables and pools are never freed, by design, and some tests ask for more memory than there is.
test-sanitized: toolchain
	RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=address ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		cargo test --lib --target "$$(rustc --print host-tuple)" -p remx-abi -p remx-sdk -p remx-registry -p remx-runtime

test-python: .venv/tests.stamp .venv/nvrtc.stamp build mpi
	$(WITH_MPI) $(BIN)/python -m pytest --numprocesses $(TEST_PROCESSES) --dist loadgroup --no-loadscope-reorder

test-ecosystem: .venv/ecosystem-quick.stamp .venv/ecosystem-rest.stamp build
	$(TEST_ECOSYSTEM)

test-ecosystem-quick: .venv/ecosystem-quick.stamp build
	$(TEST_ECOSYSTEM) -m quick --numprocesses $(TEST_PROCESSES)

test-simulator: .venv/ecosystem-quick.stamp .venv/nvrtc.stamp build
	$(ECOSYSTEM_PYTHON) -m pytest ops-cuda/tests/at_length.py

test-gpu bench-gpu: .venv/cuda$(CUDA).stamp build
	PYTHON="$(CURDIR)/$(BIN)/python" tools/on-gpu $(@:-gpu=) --logs "$(call expand_home,$(LOGS))"

gpu-bundle: .venv/frontend.stamp build
	PYTHONPATH=examples $(BIN)/python tools/gpu_bundle.py "$(RELEASE)" build/remx-gpu.tar.gz

wheels: .venv/cross.stamp
	$(BIN)/python tools/platforms/wheels.py $(PLATFORMS)

test-arm test-windows test-old-linux: .venv/cross.stamp .venv/tests.stamp
	$(BIN)/python tools/platforms/emulate.py $(@:test-%=%) $(ARGS)

soak: .venv/tests.stamp libraries
	$(ON_REMX) tests/reliability/soak.py

sweep: .venv/tests.stamp libraries
	$(ON_REMX) tests/reliability/sweep_operators.py --seed $(SEED)
	$(ON_REMX) tests/reliability/large_graphs.py
	$(ON_REMX) tests/reliability/sweep_memory.py
	$(ON_REMX) tests/reliability/sweep_scalars.py
	REMX_LIBRARY="$(RELEASE)/libmxnet.so" PYTHONPATH=capi/python $(BIN)/python -m remx run \
		plugins/numpy/tests/numpy_sweep.py
	$(ON_REMX) tests/reliability/random_programs.py $(call seeds,3000)
	$(ON_REMX) tests/reliability/random_graphs.py $(call seeds,3000) --peer "MXNET_LIBRARY_PATH= $(BIN)/python"
	$(ON_REMX) tests/reliability/random_graphs.py $(call seeds,500) --values nan
	$(ON_REMX) tests/reliability/random_graphs.py $(call seeds,500) --values inf

fuzz: .venv/tests.stamp libraries
	@cargo fuzz --version >/dev/null 2>&1 || $(call fail,run 'cargo install --locked cargo-fuzz' first)
	$(ON_REMX) tests/reliability/fuzz_seeds.py fuzz/corpus
	for target in $$(cargo fuzz list); do \
		REMX_LIBRARY="$(RELEASE)/libmxnet.so" cargo fuzz run -s none $$target -- \
			-max_total_time=$(FUZZ_SECONDS) -timeout=60 -close_fd_mask=2 || exit 1; \
	done

mpi: .venv/tests.stamp
	.ci/provide-mpi "$(MPI)"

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
	$(PIP) install -r tests/requirements.txt
	$(BIN)/python -c 'import sys; sys.exit(sys.version_info >= (3, 12))' || \
		$(BIN)/python tests/support/todays_packages.py
	@touch $@

# NVIDIA's compiler needs no GPU. It is kept apart, so that tests can also do without it.
.venv/nvrtc.stamp: .venv/frontend.stamp
	$(PIP) install --no-deps --upgrade --target .venv/nvrtc nvidia-cuda-nvrtc-cu12==12.9.86
	@touch $@

.venv/cross.stamp: tools/platforms/requirements.txt .venv/frontend.stamp
	@command -v micromamba >/dev/null || $(call fail,the toolchains come from conda-forge: install micromamba)
	$(PIP) install -r $<
	@touch $@

# The libraries take gigabytes, and are of no use without a driver.
.venv/cuda%.stamp: ops-cuda/requirements-cuda%.txt .venv/frontend.stamp
	@$(BIN)/python -c 'import ctypes; ctypes.CDLL("libcuda.so.1")' 2>/dev/null || \
		$(call fail,this needs a GPU: there is no NVIDIA driver (libcuda.so.1))
	$(PIP) install -r $<
	@touch $@

.venv/ecosystem-quick.stamp: tests/ecosystem/requirements-quick.txt .venv/frontend.stamp
	python="$$(.ci/provide-python "$(CURDIR)/.venv/python")" && "$$python" -m venv --clear "$(ECOSYSTEM)"
	$(ECOSYSTEM_PYTHON) -m pip --quiet --disable-pip-version-check install --no-deps --no-compile -r $<
	$(ECOSYSTEM_PYTHON) tests/support/todays_packages.py
	@touch $@

# DGL's wheels name a Python, but work on later ones through ctypes.
.venv/ecosystem-rest.stamp: tests/ecosystem/requirements-rest.txt .venv/ecosystem-quick.stamp
	$(ECOSYSTEM_PYTHON) -m pip --quiet --disable-pip-version-check install --no-deps --no-compile -r $<
	$(PIP) install --no-deps --no-compile --upgrade --python-version 3.11 --only-binary :all: \
		--target "$$(echo "$(ECOSYSTEM)"/lib/*/site-packages)" dgl==1.1.0
	@touch $@

.venv/gluonnlp.stamp: .venv/tests.stamp
	$(PIP) install --no-deps --upgrade --target .venv/gluonnlp gluonnlp==0.10.0
	@touch $@

.venv/peers.stamp: benchmarks/engines/requirements-peers.txt .venv/tests.stamp
	@command -v micromamba >/dev/null || $(call fail,the peers come from conda-forge: install micromamba)
	micromamba create --quiet --yes --prefix "$(PEERS)" --override-channels --channel conda-forge \
		python=3.12 pip pillow 'pytorch=2.13=cpu*' 'torchvision=0.28=cpu*'
	"$(PEERS)/bin/python" -m pip --quiet install --no-deps -r $<
	@touch $@
