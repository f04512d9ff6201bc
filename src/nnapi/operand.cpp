#include "nnapi/operand.hpp"

#include <cmath>
#include <cstring>

namespace redpoll::nnapi {
namespace {

using enum OperandKind::Scaled;

// By OperandCode.
constexpr OperandKind kKinds[] = {{"FLOAT32", 'f', DType::kFloat32},
                                  {"INT32", 'i', DType::kInt32},
                                  {"UINT32", 'u', DType::kUInt32},
                                  {"TENSOR_FLOAT32", 'F', DType::kFloat32},
                                  {"TENSOR_INT32", 'I', DType::kInt32, kAsBias},
                                  {"TENSOR_QUANT8_ASYMM", 'Q', DType::kUInt8, kAsymmetric},
                                  {"BOOL", 'b', DType::kBool},
                                  {"TENSOR_QUANT16_SYMM", 'Z', DType::kInt16, kSymmetric},
                                  {"TENSOR_FLOAT16", 'H', DType::kFloat16},
                                  {"TENSOR_BOOL8", 'B', DType::kBool},
                                  {"FLOAT16", 'h', DType::kFloat16},
                                  {"TENSOR_QUANT8_SYMM_PER_CHANNEL", 'P', DType::kInt8, kPerChannel},
                                  {"TENSOR_QUANT16_ASYMM", 'U', DType::kUInt16, kAsymmetric},
                                  {"TENSOR_QUANT8_SYMM", 'S', DType::kInt8, kSymmetric},
                                  {"TENSOR_QUANT8_ASYMM_SIGNED", 'N', DType::kInt8, kAsymmetric},
                                  {"MODEL", 'm', DType::kUInt8}};

const OperandKind* kind_of(int32_t code) {
  validate(code >= 0 && code < std::ssize(kKinds), "there is no operand type {}", code);
  return &kKinds[code];
}

bool is_scale(float scale) { return scale > 0 && std::isfinite(scale); }

// The API counts an operand's bytes in 32 bits.
void validate_size(const OperandType& type) {
  auto bytes = static_cast<double>(size_of(type.kind->dtype));
  for (const int64_t extent : type.extents) bytes *= static_cast<double>(std::max<int64_t>(extent, 1));
  validate(bytes <= UINT32_MAX, "{} is too large", describe(type));
}

}  // namespace

OperandType::OperandType(const ANeuralNetworksOperandType& given)
    : kind(kind_of(given.type)),
      extents(extents_of(given.dimensions, given.dimensionCount)),
      scale(given.scale),
      encoding{kind->dtype} {
  validate(kind->is_tensor() || extents.empty(), "{} is a scalar, and has no dimensions", kind->name);
  validate_size(*this);
  const bool has_scale = kind->scaled == kSymmetric || kind->scaled == kAsymmetric;
  validate(scale == 0 ? !has_scale : is_scale(scale) && (has_scale || kind->scaled == kAsBias),
           "{} cannot have the scale {}", kind->name, scale);
  const int64_t zero = given.zeroPoint;
  validate(zero == 0 || (kind->scaled == kAsymmetric && zero >= lowest_integer(kind->dtype) &&
                         std::cmp_less_equal(zero, highest_integer(kind->dtype))),
           "{} cannot have the zero point {}", kind->name, zero);
  if (has_scale) encoding.quantization = std::make_shared<Quantization>(Quantization{{scale}, {zero}});
}

size_t OperandType::bytes() const { return checked_count(extents) * size_of(kind->dtype); }

bool OperandType::has_elements_of(const OperandType& other) const {
  return kind == other.kind && scale == other.scale && (kind->scaled == kPerChannel || encoding == other.encoding);
}

void OperandType::refine(const std::vector<int64_t>& more) {
  if (more.empty()) return;
  std::vector<int64_t> merged = has_rank() ? extents : more;
  const auto agree = [](int64_t x, int64_t y) { return x == y || x == 0 || y == 0; };
  validate(std::ranges::equal(merged, more, agree), "{} cannot have the dimensions {}", describe(*this),
           to_string(more));
  for (size_t axis = 0; axis < more.size(); ++axis) merged[axis] = std::max(merged[axis], more[axis]);
  extents = std::move(merged);
  validate_size(*this);
}

void OperandType::set_channel_scales(const ANeuralNetworksSymmPerChannelQuantParams& params) {
  const std::span scales = list_of(params.scales, params.scaleCount);
  validate(kind->scaled == kPerChannel, "{} has no scale per channel", kind->name);
  validate(params.channelDim < extents.size() && !scales.empty() && extents[params.channelDim] == params.scaleCount,
           "{} cannot have {} scales along axis {}", describe(*this), params.scaleCount, params.channelDim);
  validate(std::ranges::all_of(scales, is_scale), "a channel's scale is not positive");
  encoding.quantization = std::make_shared<Quantization>(Quantization{
      {scales.begin(), scales.end()}, std::vector<int64_t>(scales.size()), static_cast<int>(params.channelDim)});
}

std::string describe(const OperandType& type) {
  return text("{}{}", type.kind->name, type.extents.empty() ? "" : to_string(type.extents));
}

std::vector<int64_t> extents_of(const uint32_t* dimensions, uint32_t rank) {
  validate(rank <= kMaxRank && (rank == 0 || dimensions != nullptr), "{} dimensions are too many, or not given", rank);
  return {dimensions, dimensions + rank};
}

Tensor import_elements(const OperandType& type, const void* elements, const MemoryBudget& memory) {
  Tensor tensor = memory.tensor(type.kind->dtype, type.extents);
  std::memcpy(tensor.data(), elements, tensor.bytes());
  if (tensor.dtype() == DType::kBool) {
    for (uint8_t& flag : std::span(static_cast<uint8_t*>(tensor.data()), tensor.size())) flag = flag != 0 ? 1 : 0;
  }
  return tensor;
}

}  // namespace redpoll::nnapi
