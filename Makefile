# Each target installs what it lacks: Debian packages through tools/apt-needs, Python packages into .venv.
BUILD ?= build
PYTHON := $(CURDIR)/.venv/bin/python
WITH_PYTHON := -DREDPOLL_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)

BUILD_PACKAGES := g++ cmake ninja-build ccache python3-dev python3-venv libhwy-dev libprotozero-dev libfmt-dev libcli11-dev \
                  libpcre2-dev libflatbuffers-dev flatbuffers-compiler nlohmann-json3-dev zlib1g-dev libvips42 libsndfile1
PLUGIN_PACKAGES := glslc libvulkan-dev libvulkan-volk-dev
TEST_PACKAGES := googletest libbenchmark-dev pkg-config
SANITIZER_PACKAGES := clang libclang-rt-dev llvm
CHECKING := -G Ninja -DREDPOLL_TESTS=ON $(CMAKE_FLAGS) --log-level=WARNING
CLANG := -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
SANITIZED := $(CHECKING) $(CLANG) -DCMAKE_BUILD_TYPE=None '-DCMAKE_CXX_FLAGS=-O1 -gline-tables-only'
# A folder that holds hwy/, for test-clang and test-thread. By default, the system's.
HIGHWAY ?=
WITH_HIGHWAY := $(if $(HIGHWAY),-DREDPOLL_highway_INCLUDE=$(abspath $(HIGHWAY)),-UREDPOLL_highway_INCLUDE)
# What the Python tests ran: `runs` for other processors to repeat, and `seeds` for the fuzzers.
RECORDED := $(BUILD)/recorded
REPLAY := find $(RECORDED)/runs -type f | xargs -n 1 -P $(JOBS)
# The slices that `test-quick` runs. The sweeps of kernels over awkward sizes take most of the C++ tests' time, and
# without them each kernel is still called once. The Python tests are those that read damaged files.
SWEEPS := *Microkernels.*:FusedKernels.*:Quantized.*:WeightFormats.*:StoredWeights.*:PagedCaches.*:Epilogues.*:Copyless.*:LongWork.*
NO_SWEEPS := --gtest_brief=1 --gtest_filter='-$(SWEEPS)'
FILE_TESTS := tests/python/test_*_files.py tests/python/test_mnn_graphs.py tests/python/test_mnn_weights.py
QEMU_ARM := qemu-aarch64 -L /usr/aarch64-linux-gnu
# Python is not built with the sanitizer, so the runtime is loaded before it. Python also frees little at exit.
ADDRESS_PYTEST := LD_PRELOAD=$$(clang++ -print-file-name=libclang_rt.asan-$$(uname -m).so) \
  PYTHONPATH=$(CURDIR)/build-address/site ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
  REDPOLL_BUILD=build-address $(PYTHON) -m pytest --capture=sys
THREAD_TESTS := TSAN_OPTIONS=halt_on_error=1 build-thread/bin/redpoll_tests
SOAK_MODELS := $(addprefix $(BUILD)/soak/,convolutions.onnx transformer.onnx loop.onnx)
SOAK_SECONDS ?= 600
# A forked child starts a pool of its own, which the sanitizer forbids by default.
THREAD_SOAK := TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 build-thread/bin/redpoll_soak 10 $(SOAK_MODELS)
ROUNDS ?= 100
SEED ?= 0
FUZZ ?=
FUZZ_SECONDS ?= 600
SOURCES = $(shell find include src cli python web tests examples bench -name '*.[ch]pp' -o -name '*.[ch]')

# Keeps the peers that the tests compare against from reporting usage.
export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: build demo test test-arm test-install test-language test-models test-onnxruntime bench bench-kernels lint format clean build-tools build-tests
.PHONY: plugin-tools
.PHONY: test-old-x86 test-clang test-sanitize test-address test-thread fuzz build-address build-thread
.PHONY: test-soak test-generated test-long test-quick test-quick-qemu test-quick-sanitize configure-arm configure-address

.DEFAULT_GOAL := build
include gpu.mk ports.mk

build: build-tools plugin-tools .venv/text
	cmake -S . -B $(BUILD) -G Ninja $(WITH_PYTHON) -DREDPOLL_VULKAN=ON $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS) --target redpoll neuralnetworks redpoll_onnxruntime redpoll_cli _native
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

test-generated: build .venv/dev
	REDPOLL_ROUNDS=$(ROUNDS) REDPOLL_SEED=$(SEED) $(PYTHON) -m pytest tests/python/test_generated.py

test-soak: build-tests $(SOAK_MODELS)
	$(BUILD)/bin/redpoll_soak $(SOAK_SECONDS) $(SOAK_MODELS)

$(SOAK_MODELS) &: tests/soak/models.py | build .venv/dev
	PYTHONPATH=tests/python $(PYTHON) $< $(BUILD)/soak

test-long: test-arm test-old-x86 test-sanitize test-soak

test-quick: test-quick-qemu test-quick-sanitize test-quick-gpu

# Arm's kernels run nowhere else, so they also get every fourth sweep. A virtual machine can hide any one feature.
# With BMI2 but no BMI1, not even `ls` starts under qemu.
test-quick-qemu: configure-arm build-tests
	cmake --build build-arm -j $(JOBS) --target redpoll_tests
	$(QEMU_ARM) -cpu max build-arm/bin/redpoll_tests $(NO_SWEEPS)
	GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=0 \
	  $(QEMU_ARM) -cpu max build-arm/bin/redpoll_tests --gtest_brief=1 --gtest_filter='$(SWEEPS)'
	$(QEMU_ARM) -cpu cortex-a53 build-arm/bin/redpoll_tests $(NO_SWEEPS)
	qemu-x86_64 -cpu qemu64 $(BUILD)/bin/redpoll_tests $(NO_SWEEPS)
	for hidden in f16c fma bmi2 bmi1,-bmi2 popcnt; do \
	  qemu-x86_64 -cpu max,-$$hidden $(BUILD)/bin/redpoll_tests --gtest_brief=1 --gtest_filter='Halves.*:Isa.*' || exit; \
	done

# AddressSanitizer keeps the sweeps, since a kernel overruns at awkward sizes if at all.
test-quick-sanitize: configure-address build-thread $(SOAK_MODELS)
	cmake --build build-address -j $(JOBS) --target redpoll_tests _native
	cmake --install build-address --component python --prefix build-address/site >/dev/null
	ctest --test-dir build-address -j $(JOBS) --output-on-failure -R engine
	$(ADDRESS_PYTEST) $(FILE_TESTS)
	$(THREAD_TESTS) $(NO_SWEEPS)
	$(THREAD_SOAK)

configure-arm:
	tools/apt-needs $(BUILD_PACKAGES) $(TEST_PACKAGES) g++-aarch64-linux-gnu qemu-user
	cmake -S . -B build-arm $(CHECKING) --toolchain cmake/toolchains/aarch64.cmake -DREDPOLL_CLI=OFF -DREDPOLL_REGEX=OFF

# The second processor has no dot product, i8mm or bfloat16.
test-arm: $(RECORDED)/done configure-arm
	cmake --build build-arm -j $(JOBS)
	for cpu in max cortex-a53; do \
	  QEMU_CPU=$$cpu ctest --test-dir build-arm -j $(JOBS) --output-on-failure && \
	  $(REPLAY) $(QEMU_ARM) -cpu $$cpu build-arm/bin/redpoll_replay || exit; \
	done

# This processor has nothing beyond SSE3.
test-old-x86: build-tests $(RECORDED)/done
	tools/apt-needs qemu-user
	qemu-x86_64 -cpu qemu64 $(BUILD)/bin/redpoll_tests --gtest_brief=1
	$(REPLAY) qemu-x86_64 -cpu qemu64 $(BUILD)/bin/redpoll_replay

test-clang: .venv/dev plugin-tools
	tools/apt-needs $(TEST_PACKAGES) clang
	cmake -S . -B build-clang $(CHECKING) $(CLANG) $(WITH_HIGHWAY) $(WITH_PYTHON) -DREDPOLL_VULKAN=ON
	cmake --build build-clang -j $(JOBS)
	cmake --install build-clang --component python --prefix build-clang/site >/dev/null
	ctest --test-dir build-clang -j $(JOBS) --output-on-failure
	PYTHONPATH=$(CURDIR)/build-clang/site REDPOLL_BUILD=build-clang $(PYTHON) -m pytest

$(RECORDED)/done: $(wildcard tests/python/*.py tests/replay/*.py tests/fuzz/*.py) | build-tests
	rm -rf $(RECORDED)
	PYTHONPATH=tests/replay:tests/fuzz:tests/python REDPOLL_RECORDED=$(abspath $(RECORDED)) REDPOLL_BUILD=$(BUILD) \
	  $(PYTHON) -m pytest -p record -p seeds
	touch $@

test-sanitize: test-address test-thread

configure-address: .venv/dev
	tools/apt-needs $(TEST_PACKAGES) $(SANITIZER_PACKAGES)
	cmake -S . -B build-address $(SANITIZED) -DREDPOLL_SANITIZE=address $(WITH_PYTHON)

build-address: configure-address
	cmake --build build-address -j $(JOBS)
	cmake --install build-address --component python --prefix build-address/site >/dev/null

test-address: build-address
	ctest --test-dir build-address -j $(JOBS) --output-on-failure
	$(ADDRESS_PYTEST) -k "not needs_only_the_c_and_cpp_runtimes"

build-thread:
	tools/apt-needs $(BUILD_PACKAGES) $(TEST_PACKAGES) $(SANITIZER_PACKAGES)
	cmake -S . -B build-thread $(SANITIZED) $(WITH_HIGHWAY) -DREDPOLL_SANITIZE=thread -DREDPOLL_CLI=OFF -DREDPOLL_TFLITE=OFF -DREDPOLL_MNN=OFF -DREDPOLL_GGUF=OFF
	cmake --build build-thread -j $(JOBS) --target redpoll_tests redpoll_soak

test-thread: build-thread $(SOAK_MODELS)
	$(THREAD_TESTS) --gtest_brief=1
	$(THREAD_SOAK)

fuzz: $(RECORDED)/done build-address
	$(PYTHON) tools/fuzz.py build-address $(RECORDED)/seeds $(FUZZ) --seconds $(FUZZ_SECONDS) --jobs $(JOBS)

# With the compiler and flags of `make build`, pip's builds come from the compiler cache.
test-install: build .venv/dev
	tools/apt-needs git pkg-config
	REDPOLL_BUILD=$(BUILD) CXX=c++ CMAKE_ARGS='$(CMAKE_FLAGS)' $(PYTHON) -m pytest tests/install

test-language: build .venv/language
	$(PYTHON) -m pytest tests/language

test-onnxruntime: build configure-address .venv/onnxruntime-cpp
	cmake --build build-address -j $(JOBS) --target redpoll_onnxruntime
	REDPOLL_BUILD=$(BUILD) $(PYTHON) -m pytest tests/onnxruntime

test-models: build .venv/models .venv/optimum/ready
	$(PYTHON) -m pytest tests/models

bench: build .venv/bench
	$(PYTHON) bench/models.py --chart $(BUILD)/speed.svg
	$(PYTHON) bench/language.py
	$(PYTHON) bench/trees.py

bench-kernels: build-tests
	$(BUILD)/bin/redpoll_bench
	$(BUILD)/bin/redpoll_bench_calls
	$(PYTHON) bench/graph_size.py
	$(PYTHON) bench/stopping.py

# How ruff sorts a file's imports depends on which folders exist, and its cache does not notice a new one.
lint format: export RUFF_NO_CACHE := true

lint: .venv/dev .venv/web-tools plugin-tools
	tools/apt-needs clang-format-14 clang-tidy-22 $(TEST_PACKAGES)
	clang-format-14 --dry-run --Werror $(SOURCES)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	$(BIOME) ci --error-on-warnings
	$(TSC) --noEmit
	.venv/web-tools/bin/actionlint
	$(PYTHON) tools/tidy.py

format: .venv/dev .venv/web-tools
	clang-format-14 -i $(SOURCES)
	$(PYTHON) -m ruff check --fix-only --quiet
	$(PYTHON) -m ruff format --quiet
	$(BIOME) check --write

clean:
	rm -rf $(BUILD) build-address build-arm build-clang build-lint build-thread build-wheel dist
	rm -rf build-macos build-manylinux-* build-musl build-web build-windows

build-tools:
	tools/apt-needs $(BUILD_PACKAGES)
	@$(MAKE) --no-print-directory .venv/build

plugin-tools: .venv/vma
	tools/apt-needs $(PLUGIN_PACKAGES)

# Vulkan Memory Allocator, of which Debian 12 has no package.
.venv/vma: | build-tools
	tools/apt-needs dpkg-dev
	tools/debian-source trixie vulkan-memory-allocator $@

.venv/build:
	test -x $(PYTHON) || python3 -m venv .venv
	$(PYTHON) -m pip install --quiet 'numpy>=2' 'ml_dtypes>=0.5' 'nanobind>=2.2'
	touch $@

# The package's extra, for `generate` and `redpoll chat`.
.venv/text: | build-tools
	$(PYTHON) -m pip install --quiet 'huggingface_hub>=0.30' 'jinja2>=3.1.6' 'tokenizers>=0.21,<1'
	touch $@

.venv/dev: requirements-dev.txt | build-tools
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

.venv/language: tests/language/requirements.txt .venv/dev
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

.venv/models: tests/models/requirements.txt .venv/dev
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

# ONNX Runtime's own headers and library. This one needs micromamba.
.venv/onnxruntime-cpp: | build-tools
	$(CONDA) 'onnxruntime-cpp=1.24.2=*cpu*'

# Optimum needs an older transformers, so it has a folder of its own, which only its users see.
.venv/optimum/ready: tests/models/requirements-optimum.txt .venv/models
	$(PYTHON) -m pip install --quiet --no-deps --upgrade --target $(@D) -r $<
	touch $@

# Of MediaPipe, only the model files are used.
.venv/bench: .venv/models .venv/language
	$(PYTHON) -m pip install --quiet openvino onnx-ir onnxruntime-genai
	$(PYTHON) -m pip install --quiet --no-deps mediapipe==0.10.21
	touch $@
