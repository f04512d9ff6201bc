# Each target installs what it lacks: Debian packages through tools/apt-needs, Python packages into .venv.
BUILD ?= build
PYTHON := $(CURDIR)/.venv/bin/python
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)

BUILD_PACKAGES := g++ cmake ninja-build ccache python3-dev python3-venv libhwy-dev libprotozero-dev libfmt-dev libcli11-dev \
                  libflatbuffers-dev flatbuffers-compiler libstb-dev nlohmann-json3-dev
TEST_PACKAGES := googletest libbenchmark-dev pkg-config
SOURCES = $(shell find include src cli python tests examples bench -name '*.[ch]pp' -o -name '*.[ch]')

# Keeps the peers that the tests compare against from reporting usage.
export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: build demo test test-arm test-install test-models bench bench-kernels lint format clean build-tools build-tests

build: build-tools
	cmake -S . -B $(BUILD) -G Ninja -DREDPOLL_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON) $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS) --target redpoll neuralnetworks redpoll_cli _native
	cmake --install $(BUILD) --component python --prefix $$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])') >/dev/null

demo: build
	$(PYTHON) examples/digits/classify.py

build-tests: build .venv/dev
	tools/apt-needs $(TEST_PACKAGES)
	cmake -S . -B $(BUILD) -DREDPOLL_TESTS=ON --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS)

test: build-tests
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure
	REDPOLL_BUILD=$(BUILD) $(PYTHON) -m pytest

test-arm:
	tools/apt-needs $(BUILD_PACKAGES) googletest g++-aarch64-linux-gnu qemu-user
	cmake -S . -B build-arm -G Ninja --toolchain cmake/aarch64.cmake -DREDPOLL_TESTS=ON -DREDPOLL_CLI=OFF $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build build-arm -j $(JOBS)
	ctest --test-dir build-arm -j $(JOBS) --output-on-failure

# With the compiler and flags of `make build`, pip's builds come from the compiler cache.
test-install: build .venv/dev
	tools/apt-needs git pkg-config
	REDPOLL_BUILD=$(BUILD) CXX=c++ CMAKE_ARGS='$(CMAKE_FLAGS)' $(PYTHON) -m pytest tests/install

test-models: build .venv/models
	$(PYTHON) -m pytest tests/models

bench: build .venv/bench
	$(PYTHON) bench/models.py --chart $(BUILD)/speed.svg

bench-kernels: build-tests
	$(BUILD)/bin/redpoll_bench

lint: .venv/dev
	tools/apt-needs clang-format-14 clang-tidy-22 $(TEST_PACKAGES)
	clang-format-14 --dry-run --Werror $(SOURCES)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	$(PYTHON) tools/tidy.py

format: .venv/dev
	clang-format-14 -i $(SOURCES)
	$(PYTHON) -m ruff check --fix-only --quiet
	$(PYTHON) -m ruff format --quiet

clean:
	rm -rf $(BUILD) build-arm build-lint build-wheel

build-tools:
	tools/apt-needs $(BUILD_PACKAGES)
	@$(MAKE) --no-print-directory .venv/build

.venv/build:
	test -x $(PYTHON) || python3 -m venv .venv
	$(PYTHON) -m pip install --quiet 'numpy>=2' 'ml_dtypes>=0.5' 'nanobind>=2.2'
	touch $@

.venv/dev: requirements-dev.txt | build-tools
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

.venv/models: tests/models/requirements.txt .venv/dev
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

# Of MediaPipe, only the model files are used.
.venv/bench: .venv/models
	$(PYTHON) -m pip install --quiet openvino
	$(PYTHON) -m pip install --quiet --no-deps mediapipe==0.10.21
	touch $@
