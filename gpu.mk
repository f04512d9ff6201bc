# The tests of the GPU backend. docs/gpu.md says what they cover.
GPU ?= gpu:llvmpipe
GPU_PACKAGES := mesa-vulkan-drivers vulkan-validationlayers
# lavapipe has subgroups of 4, 8 and 16 at these widths of vector. A real GPU needs just one pass.
WIDTHS ?= $(if $(findstring llvmpipe,$(GPU)),128 256 512,256)
# The validation layer stops a test at its first complaint. Beneath it, the device claims only the least that Vulkan allows.
ON_GPU := REDPOLL_TEST_DEVICE='$(GPU)' REDPOLL_BUILD=$(BUILD) REDPOLL_FAULTS=least_limits \
  VK_ADD_LAYER_PATH=$(abspath $(BUILD))/lib VK_LAYER_SETTINGS_PATH=$(CURDIR)/tests/gpu \
  VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation:VK_LAYER_REDPOLL_faults
GPU_PYTEST := $(ON_GPU) PYTHONPATH=tests/gpu $(PYTHON) -m pytest --capture=sys
# These leave the choice of a backend to their harness, or to the default of `redpoll.load`.
OPERATOR_TESTS := $(addprefix tests/python/test_,$(addsuffix .py,generated gguf halves mnn_operators onnx_attention \
  onnx_backend onnx_control onnx_decoders onnx_edges onnx_layers onnx_operators onnx_random_graphs tflite_attention \
  tflite_operators))
GPU_SLICE := Gpu.*:Microkernels.*:PagedCaches.AMask*:StoredWeights.Each*

.PHONY: test-gpu test-quick-gpu bench-gpu gpu-tools

gpu-tools:
	tools/apt-needs $(GPU_PACKAGES)

test-gpu: build-tests gpu-tools .venv/language
	$(GPU_PYTEST) tests/gpu
	$(GPU_PYTEST) tests/language/test_gguf_real_weights.py -k on_a_gpu
	for width in $(WIDTHS); do \
	  export LP_NATIVE_VECTOR_WIDTH=$$width && \
	  $(ON_GPU) ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure -R engine && \
	  $(GPU_PYTEST) -p on_device -m 'not cpu_plan' $(OPERATOR_TESTS) || exit; \
	done

# Each width gets a third of the slice.
test-quick-gpu: build-tests gpu-tools
	$(GPU_PYTEST) tests/gpu
	printf '%s\n' 0:128 1:256 2:512 | $(ON_GPU) GTEST_TOTAL_SHARDS=3 xargs -n 1 -P $(JOBS) sh -c \
	  'GTEST_SHARD_INDEX=$${0%:*} LP_NATIVE_VECTOR_WIDTH=$${0#*:} $(BUILD)/bin/redpoll_tests --gtest_brief=1 --gtest_filter="$(GPU_SLICE)"'

bench-gpu: GPU = gpu
bench-gpu: build .venv/dev
	$(PYTHON) bench/gpu.py --device '$(GPU)'
