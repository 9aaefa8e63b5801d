# Each target creates .venv, builds what is stale, and runs.
PYTHON ?= python3
WORKERS ?= 2
VENV := .venv
VENDOR := .venv-vendor
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
INSTALL := $(BIN)/python -m pip install --no-build-isolation --no-deps --editable .

SOURCES := CMakeLists.txt pyproject.toml \
  $(shell find abi cmake csrc emulator include -name __pycache__ -prune -o -print)
CXX_FILES := $(shell find abi csrc emulator examples include tests -name '*.c' -o -name '*.cpp' -o -name '*.h')

.PHONY: build pgo demo test test-cpp triton-check matrix docs docs-check cann-cases constraints bench vendor-check vendor-table vendor-bench lint format clean

build: $(VENV)/.built

# The next change of a source returns to the ordinary build.
pgo: build
	rm -rf $(VENV)/.built build/cp*/profiles
	$(INSTALL) -Ccmake.define.TORCH_NPU_PGO=generate
	$(BIN)/python examples/quick_start.py --checkpoint build/digits.pt
	TASK_QUEUE_ENABLE=1 $(BIN)/python examples/serve_llm.py
	$(INSTALL) -Ccmake.define.TORCH_NPU_PGO=use
	touch $(VENV)/.built

demo: build
	$(BIN)/python examples/quick_start.py

# Idle OpenMP threads would spin on the other worker's core.
test: build $(VENV)/.triton-ascend
	OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest --numprocesses=$(WORKERS) --dist=loadfile --no-loadscope-reorder

# MODELS names some of the ten architectures. Those that have passed are skipped.
triton-check: build $(VENV)/.triton-ascend
	PYTHONPATH=$(abspath $(VENV))/triton-ascend $(BIN)/python tools/triton_check.py $(MODELS)

# Needs GoogleTest from the system.
test-cpp: $(VENV)/.installed
	set -e; for sanitizer in address,undefined thread; do \
	  folder=build/$${sanitizer%,*}; \
	  cmake -S . -B $$folder -G Ninja -DCMAKE_BUILD_TYPE=Release -DTORCH_NPU_WITH_TORCH=OFF \
	    -DTORCH_NPU_SANITIZER=$$sanitizer; \
	  cmake --build $$folder; \
	  ctest --test-dir $$folder --output-on-failure; \
	done

# TORCH names some of the releases, or interpreters that have a torch.
matrix: build
	$(BIN)/python tools/matrix.py $(TORCH)

# PAGES names some of: api audit differences operators settings.
docs: build
	$(BIN)/python tools/generate_docs.py $(PAGES)

docs-check: build
	$(BIN)/python tools/generate_docs.py --check $(PAGES)

# CANN names the checkouts of CANN's operator repositories.
cann-cases: build
	$(BIN)/python -m cann_cases $(CANN)

# Torch pins its own GPU libraries. Python 3.10 is too old for many of these releases.
constraints: $(VENV)/.linters
	echo '# The versions that `make` installs. `make constraints` writes this file.' > constraints.txt
	$(BIN)/python -m pip list --format=freeze | grep -vE '^(pip=|torch.npu|nvidia|cuda)' | \
	  sed 's/+.*//; s/$$/ ; python_version >= "3.11"/' >> constraints.txt

bench: build
	$(BIN)/python benchmarks/against_cpu.py
	$(BIN)/python benchmarks/runtime.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/fused.py
	$(BIN)/python benchmarks/compiled.py
	$(BIN)/python benchmarks/triton_kernels.py
	$(BIN)/python benchmarks/check_cost.py
	$(BIN)/torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node=2 benchmarks/collectives.py

# OPTIONS is passed on, as in OPTIONS=--quick. See docs/vendor-check.md.
vendor-check: build $(VENDOR)/.installed
	$(BIN)/python -m vendor_check.transfer $(VENDOR)/bin/python
	$(BIN)/python -m vendor_check $(VENDOR)/bin/python --jobs=$(WORKERS) $(OPTIONS)
	$(if $(OPTIONS),,$(MAKE) vendor-table)

# Writes the tables from which `torch-npu check` predicts what the vendor's wheel does.
vendor-table: build $(VENDOR)/.installed
	$(BIN)/python -m vendor_check.table $(VENDOR)/bin/python $(OPTIONS)

vendor-bench: build $(VENDOR)/.installed
	$(BIN)/python -m benchmarks.against_vendor $(VENDOR)/bin/python

lint: build $(VENV)/.linters
	ruff check .
	ruff format --check .
	mypy
	$(BIN)/python tools/layers.py
	$(BIN)/python tools/python_layers.py
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python tools/clang_tidy.py

format: $(VENV)/.linters
	ruff check --fix-only .
	ruff format .
	@clang-format -i $(CXX_FILES)

clean:
	rm -rf build $(VENV) $(VENDOR)

$(VENV)/.installed: requirements-dev.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r $< -c constraints.txt
	touch $@

$(VENV)/.linters: requirements-lint.txt $(VENV)/.installed
	$(BIN)/python -m pip install --quiet -r $< -c constraints.txt
	touch $@

# Huawei's fork is also imported as `triton`, so it gets a folder of its own.
$(VENV)/.triton-ascend: requirements-triton-ascend.txt $(VENV)/.installed
	rm -rf $(VENV)/triton-ascend
	$(BIN)/python -m pip install --quiet --no-deps --target $(VENV)/triton-ascend -r $<
	touch $@

$(VENV)/.built: $(VENV)/.installed $(SOURCES)
	@echo "Building torch_npu. The first build takes several minutes."
	$(INSTALL)
	touch $@

# The vendor's wheel refuses to load beside a CUDA build of torch. Few of the installed modules are
# ever imported, so they are not compiled.
$(VENDOR)/.installed: vendor_check/requirements.txt
	test -x $(VENDOR)/bin/python || $(PYTHON) -m venv $(VENDOR)
	$(VENDOR)/bin/python -m pip install --quiet --no-compile -r $< -c constraints.txt
	touch $@
