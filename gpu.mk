# The tests of the GPU backend. docs/gpu.md says what they cover.
GPU ?= gpu:llvmpipe
GPU_PACKAGES := mesa-vulkan-drivers vulkan-validationlayers
# lavapipe has subgroups of 4, 8 and 16 at these widths of vector. A real GPU needs just one pass.
WIDTHS ?= $(if $(findstring llvmpipe,$(GPU)),128 256 512,256)
# The validation layer stops a test at its first complaint. Beneath it, the device claims only the least that Vulkan allows.
ON_GPU := REDPOLL_TEST_DEVICE='$(GPU)' REDPOLL_BUILD=$(BUILD) REDPOLL_FAULTS=least_limits \
  VK_ADD_LAYER_PATH=$(abspath $(BUILD))/lib VK_LAYER_SETTINGS_PATH=$(CURDIR)/tests/gpu \
  VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation:VK_LAYER_REDPOLL_faults
GPU_GTEST := $(ON_GPU) $(BUILD)/bin/redpoll_tests --gtest_brief=1
GPU_PYTEST := $(ON_GPU) PYTHONPATH=tests/gpu $(PYTHON) -m pytest --capture=sys
# These leave the choice of a backend to their harness, or to the default of `redpoll.load`.
OPERATOR_TESTS := $(addprefix tests/python/test_,$(addsuffix .py,generated gguf halves mnn_operators onnx_attention \
  onnx_backend onnx_control onnx_decoders onnx_edges onnx_layers onnx_operators onnx_random_graphs tflite_attention \
  tflite_operators))
GPU_SLICE := Gpu.*:Microkernels.*:PagedCaches.AMask*:StoredWeights.Each*

.PHONY: test-gpu test-quick-gpu bench-gpu gpu-tools gpu-features gpu-language

gpu-tools:
	tools/apt-needs $(GPU_PACKAGES)

test-gpu: build-tests gpu-tools .venv/language
	@$(MAKE) --no-print-directory -j $(JOBS) $(addprefix gpu-operators-,$(WIDTHS)) gpu-features gpu-language

test-quick-gpu: build-tests gpu-tools
	@$(MAKE) --no-print-directory -j $(JOBS) gpu-features gpu-slice-0-128 gpu-slice-1-256 gpu-slice-2-512

gpu-features:
	$(GPU_PYTEST) tests/gpu

gpu-language:
	$(GPU_PYTEST) tests/language/test_gguf_real_weights.py -k on_a_gpu

gpu-operators-%:
	LP_NATIVE_VECTOR_WIDTH=$* $(GPU_GTEST)
	LP_NATIVE_VECTOR_WIDTH=$* $(GPU_PYTEST) -p on_device -m 'not cpu_plan' $(OPERATOR_TESTS)

# One third of the slice, at one width.
gpu-slice-%:
	GTEST_TOTAL_SHARDS=3 GTEST_SHARD_INDEX=$(word 1,$(subst -, ,$*)) LP_NATIVE_VECTOR_WIDTH=$(word 2,$(subst -, ,$*)) \
	  $(GPU_GTEST) --gtest_filter='$(GPU_SLICE)'

bench-gpu: GPU = gpu
bench-gpu: build .venv/dev
	$(PYTHON) bench/gpu.py --device '$(GPU)'
