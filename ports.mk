# Builds for other systems, all made on Debian. Each target installs its toolchain into .venv, with micromamba.
# docs/platforms.md says what each one makes and tests.
CONDA = micromamba create --quiet --yes --channel conda-forge --prefix $(CURDIR)/$@
PACKAGE := $(PYTHON) tools/package.py
PORT_TESTS := $(PYTHON) -m pytest tests/ports
NODE := $(CURDIR)/.venv/emscripten/bin/node
TSC := .venv/web-tools/bin/node .venv/web-tools/lib/node_modules/typescript/bin/tsc --project web
BIOME := .venv/web-tools/bin/biome

# The last of these has the stable ABI, so its wheel serves every later Python too.
PYTHONS := 3.10 3.11 3.12
pythons = $(foreach version,$(PYTHONS),.venv/pythons/$(1)-$(version)/ready)

# $(call build_port,TOOLCHAIN,OPTIONS,TARGETS)
define build_port
cmake -S . -B build-$(1) -G Ninja --toolchain cmake/toolchains/$(1).cmake -DREDPOLL_PYTHON=OFF $(2) $(CMAKE_FLAGS) \
  --log-level=WARNING --no-warn-unused-cli
cmake --build build-$(1) -j $(JOBS) --target $(3)
endef
# The same for its C++ tests, which it then runs.
define test_port
tools/apt-needs $(TEST_PACKAGES)
$(call build_port,$(1),-DREDPOLL_TESTS=ON,all)
ctest --test-dir build-$(1) -j $(JOBS) --output-on-failure --timeout 600
endef

export EM_BINARYEN_ROOT := $(CURDIR)/.venv/binaryen
# It holds a link to /, which tools that walk the checkout would follow.
export WINEPREFIX := $(HOME)/.cache/redpoll-wine
export WINEDEBUG ?= -all
# Wine 8 lacks functions that NumPy calls in the C library, and that Python calls when it has WMI. So Python's own copy
# of the library comes first, and WMI is off. So is the debugger, which would wait after a crash.
export WINEDLLOVERRIDES := ucrtbase=n,b;wbemprox,winedbg.exe=d

.PHONY: dist dist-source dist-manylinux-x86_64 dist-manylinux-aarch64 dist-musl dist-windows dist-web
.PHONY: test-wheels test-musl test-windows test-web build-macos build-web demo-web check-systems mingw wine

dist: dist-source dist-manylinux-x86_64 dist-manylinux-aarch64 dist-musl dist-windows dist-web

dist-source: .venv/package
	$(PYTHON) -m build --quiet --sdist --no-isolation --skip-dependency-check

dist-manylinux-x86_64: $(call pythons,linux-64) .venv/zlib-linux-64
dist-manylinux-aarch64: $(call pythons,linux-aarch64) .venv/zlib-linux-aarch64
dist-manylinux-x86_64 dist-manylinux-aarch64: dist-%: .venv/manylinux .venv/pcre2 .venv/package plugin-tools
	$(call build_port,$*,-DREDPOLL_VULKAN=ON,redpoll neuralnetworks redpoll_onnxruntime redpoll_vulkan redpoll_cli)
	$(PACKAGE) $* $(PYTHONS)

dist-musl: .venv/zig .venv/pcre2 .venv/package
	$(call build_port,musl,-DREDPOLL_CLI=OFF,redpoll neuralnetworks redpoll_onnxruntime)
	$(PACKAGE) musl

dist-windows: mingw $(call pythons,win-64) .venv/pcre2 .venv/package plugin-tools
	$(call build_port,windows,-DREDPOLL_VULKAN=ON,redpoll redpoll_onnxruntime redpoll_vulkan redpoll_cli)
	$(PACKAGE) windows $(PYTHONS)

dist-web: build-web .venv/package
	$(PACKAGE) web

build-web: .venv/emscripten .venv/binaryen .venv/web-tools .venv/pcre2
	$(call build_port,web,-DREDPOLL_CLI=OFF,redpoll_web_simd redpoll_web_relaxed)
	$(TSC) --outDir build-web/site

demo-web: build-web
	$(PYTHON) web/demo/serve.py build-web/site

build-macos: .venv/zig .venv/zlib-osx-arm64 .venv/pcre2 .venv/dev
	tools/apt-needs llvm-14
	$(call build_port,macos,,all)
	$(PORT_TESTS)/test_macos.py

test-wheels: dist-source dist-manylinux-x86_64 dist-manylinux-aarch64 build-tests gpu-tools .venv/pythons/linux-64-3.14/ready
	tools/apt-needs qemu-user g++-aarch64-linux-gnu
	$(PORT_TESTS)/test_linux.py

test-musl: dist-musl $(RECORDED)/done
	tools/apt-needs musl-tools
	$(call test_port,musl)
	$(REPLAY) build-musl/bin/redpoll_replay
	$(PORT_TESTS)/test_musl.py

test-windows: dist-windows wine gpu-tools .venv/onnxruntime-cpp $(RECORDED)/done
	tools/apt-needs xvfb xauth
	$(call test_port,windows)
	$(REPLAY) wine build-windows/bin/redpoll_replay.exe
	$(PORT_TESTS)/test_windows.py

test-web: dist-web .venv/browser .venv/node-20 $(RECORDED)/done
	$(call test_port,web)
	$(REPLAY) $(NODE) build-web/bin/redpoll_replay.js
	$(PORT_TESTS)/test_node.py tests/ports/test_demo.py

check-systems: build mingw .venv/zig .venv/emscripten .venv/binaryen .venv/onnxruntime-cpp
	tools/apt-needs clang-tidy-22
	$(PYTHON) tools/check_systems.py $(BUILD)

mingw:
	tools/apt-needs g++-mingw-w64-x86-64-posix libz-mingw-w64-dev

wine:
	tools/apt-needs wine wine64
	mkdir -p $(WINEPREFIX)
	wine winecfg -v win10

# As it comes, this compiler has every binary look for libraries in the compiler's own folder.
.venv/manylinux: | build-tools
	$(CONDA) $(foreach system,linux-64 linux-aarch64,gxx_$(system)=14.3 sysroot_$(system)=2.17)
	sed -i 's/%{!static:-rpath [^}]*}//' $@/lib/gcc/*/*/specs

.venv/zlib-%: | build-tools
	$(CONDA) --platform $* --no-deps zlib

.venv/zig: | build-tools
	$(PYTHON) -m pip install --quiet --target $@ ziglang==0.17.1

.venv/emscripten: | build-tools
	$(CONDA) emscripten=4.0.9 nodejs=24

# conda-forge's Emscripten brings a binaryen that is too old for it.
.venv/binaryen: | build-tools
	$(CONDA) binaryen=121

.venv/web-tools: | build-tools
	$(CONDA) typescript=5.9 biome=2.4 nodejs=24 actionlint

# It has no relaxed SIMD, so it loads the other module.
.venv/node-20: | build-tools
	$(CONDA) nodejs=20

.venv/pcre2: | build-tools
	tools/apt-needs dpkg-dev
	tools/debian-source trixie pcre2 $@

.venv/package: | build-tools
	$(PYTHON) -m pip install --quiet auditwheel build patchelf 'scikit-build-core>=1'
	touch $@

.venv/browser: | build-tools
	tools/apt-needs chromium chromium-driver
	$(PYTHON) -m pip install --quiet selenium
	touch $@

# A Python of another system, such as win-64-3.12. Directly in .venv, one for Windows would take that for its own.
.venv/pythons/%/ready: | build-tools
	$(PYTHON) tools/target_python.py $(@D)
	touch $@
