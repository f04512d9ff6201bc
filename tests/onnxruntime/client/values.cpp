// Memory, allocators, and values of each kind.
#include <cstdlib>

#include "client.hpp"

namespace {

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{ORT_API_VERSION} {
    Alloc = [](OrtAllocator* self, size_t bytes) {
      ++static_cast<CountingAllocator*>(self)->live;
      return std::malloc(bytes);
    };
    Free = [](OrtAllocator* self, void* block) {
      --static_cast<CountingAllocator*>(self)->live;
      std::free(block);
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const CountingAllocator*>(self)->memory;
    };
  }

  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  int live = 0;
};

template <class Info>
void show_memory(const std::string& label, const Info& info) {
  say(label, info.GetAllocatorName(), info.GetAllocatorType(), info.GetDeviceId(), info.GetMemoryType(),
      info.GetDeviceType(), info.GetDeviceMemoryType(), info.GetVendorId());
}

void try_tensors() {
  float numbers[6] = {1, 2, 3, 4, 5, 6};
  Ort::Value borrowed = over(numbers, sizeof numbers, {2, 3});
  borrowed.At<float>({1, 2}) = 60;
  say("borrowed", describe(borrowed), numbers[5], borrowed.GetTensorSizeInBytes(), borrowed.IsSparseTensor());
  show_memory("its memory", borrowed.GetTensorMemoryInfo());
  attempt("beyond", [&] { borrowed.At<float>({2, 0}); });
  attempt("wrong rank", [&] { borrowed.At<float>({0}); });
  attempt("too few bytes", [&] { over(numbers, sizeof numbers, {7}); });
  attempt("negative", [&] { over(numbers, sizeof numbers, {-1}); });
  attempt("complex", [&] { over(numbers, sizeof numbers, {1}, ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64); });
  attempt("no type", [&] { over(numbers, sizeof numbers, {1}, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED); });
  attempt("count of a tensor", [&] { borrowed.GetCount(); });
  say("scalar and empty", describe(over(numbers, 4, {})), describe(over(nullptr, 0, {0, 3})));
  for (int type = 1; type <= ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1; ++type) {
    if (type == 8 || type == 14 || type == 15) continue;
    const Ort::Value value = over(numbers, sizeof numbers, {3}, static_cast<ONNXTensorElementDataType>(type));
    say("type", value.GetTensorTypeAndShapeInfo().GetElementType(), value.GetTensorSizeInBytes());
  }

  const std::vector<std::string> names{"rows", ""};
  const Ort::TensorTypeAndShapeInfo made(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, {-1, 4}, &names);
  say("made", made.GetElementType(), made.GetDimensionsCount(), made.GetSymbolicDimensions()[0], made.HasShape());
}

void try_strings() {
  Ort::Value words = strings({"one", "", "a string that is too long to lie inside its own object"});
  words.FillStringTensorElement("zwei", 1);
  std::string("a\0b", 3).copy(words.GetResizedStringTensorElementBuffer(0, 3), 3);
  std::string all(words.GetStringTensorDataLength(), ' ');
  size_t offsets[3];
  words.GetStringTensorContent(all.data(), all.size(), offsets, 3);
  say("strings", all.substr(2), offsets[0], offsets[1], offsets[2], words.GetStringTensorElementLength(0));
  attempt("small buffer", [&] { words.GetStringTensorContent(all.data(), 4, offsets, 3); });
  attempt("few offsets", [&] { words.GetStringTensorContent(all.data(), all.size(), offsets, 2); });
  attempt("small element", [&] { words.GetStringTensorElement(2, 1, all.data()); });
  attempt("no such string", [&] { words.GetStringTensorElementLength(3); });
  attempt("fill beyond", [&] { words.FillStringTensorElement("x", 3); });
  attempt("fill too few", [&] { words.FillStringTensor(Names{"x"}.data(), 1); });
  attempt("size of strings", [&] { words.GetTensorSizeInBytes(); });
}

void try_containers() {
  const Ort::AllocatorWithDefaultOptions allocator;
  const Ort::Value sequence = Ort::Value::CreateSequence(list(tensor<float>({1}, {1}), tensor<float>({2, 3}, {2})));
  sequence.GetValue(0, allocator).At<float>({0}) = 9;
  say("sequence", describe(sequence));
  const auto map = [] { return Ort::Value::CreateMap(strings({"b", "a", "b"}), tensor<int64_t>({1, 2, 3}, {3})); };
  say("map", describe(map()));
  say("of strings", describe(Ort::Value::CreateMap(tensor<int64_t>({5, -5}, {2}), strings({"five", "minus"}))));
  const auto scores = [](int64_t key) {
    return Ort::Value::CreateMap(tensor<int64_t>({key}, {1}), tensor<float>({1}, {1}));
  };
  say("maps", describe(Ort::Value::CreateSequence(list(scores(1), scores(2)))));
  attempt("third part", [&] { map().GetValue(2, allocator); });
  attempt("empty sequence", [] { Ort::Value::CreateSequence({}); });
  attempt("mixed", [] { Ort::Value::CreateSequence(list(tensor<float>({1}, {1}), tensor<int64_t>({1}, {1}))); });
  attempt("tensor and map", [&] { Ort::Value::CreateSequence(list(tensor<float>({1}, {1}), scores(1))); });
  attempt("float keys", [] { Ort::Value::CreateMap(tensor<float>({1}, {1}), tensor<float>({1}, {1})); });
  attempt("unequal", [] { Ort::Value::CreateMap(strings({"a"}), tensor<float>({1, 2}, {2})); });
}

}  // namespace

void try_memory(const Ort::Env& env) {
  Ort::AllocatorWithDefaultOptions allocator;
  show_memory("default", allocator.GetInfo());
  void* block = allocator.Alloc(100);
  say("aligned", reinterpret_cast<uintptr_t>(block) % 64);
  allocator.Free(block);
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const Ort::MemoryInfo cuda("Cuda", OrtDeviceAllocator, 1, OrtMemTypeDefault);
  show_memory("cpu", cpu);
  show_memory("cuda", cuda);
  show_memory("pinned", Ort::MemoryInfo("CudaPinned", OrtDeviceAllocator, 0, OrtMemTypeCPUOutput));
  show_memory("own", Ort::MemoryInfo("Own", OrtMemoryInfoDeviceType_NPU, 7, 2, OrtDeviceMemoryType_HOST_ACCESSIBLE, 0,
                                     OrtDeviceAllocator));
  say("equal", cpu == Ort::MemoryInfo("Cpu", OrtArenaAllocator, 0, OrtMemTypeDefault), cpu == cuda);
  attempt("unknown memory", [] { Ort::MemoryInfo("Nonsense", OrtDeviceAllocator, 0, OrtMemTypeDefault); });

  const Ort::Session session = open(env, "affine");
  Ort::Allocator of_session(session, cpu);
  say("of the session", of_session.GetInfo().GetAllocatorName(), of_session.GetAllocation(8).get() != nullptr);
  attempt("on a GPU", [&] { Ort::Allocator(session, cuda); });
  attempt("shared arena", [&] { Ort::Env().CreateAndRegisterAllocator(cpu, Ort::ArenaCfg(0, -1, -1, -1)); });

  CountingAllocator counting;
  {
    const int64_t count = 4;
    const Ort::Value owned = Ort::Value::CreateTensor<float>(&counting, &count, 1);
    const Ort::Value adopted = Ort::Value::CreateTensor(&counting, counting.Alloc(&counting, 16), 16, &count, 1,
                                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    const Ort::AllocatedStringPtr name = session.GetInputNameAllocated(0, &counting);
    const auto keys = session.GetModelMetadata().GetCustomMetadataMapKeysAllocated(&counting);
    say("blocks", counting.live);
  }
  say("blocks", counting.live);
}

void try_values() {
  try_tensors();
  try_strings();
  try_containers();
}
