#pragma once

#include <redpoll/export.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace redpoll {

/// Element types. Those narrower than a byte take a whole byte each, in its low bits.
enum class DType : std::uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kBool,
  kInt4,
  kUInt4,
  kInt2,
  kUInt2,
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kFloat8E8M0,
  kFloat4E2M1,
  kString,  ///< Any bytes, and usually UTF-8. Make and read these with Tensor::from_strings and Tensor::strings.
};

/// The type's name in numpy or ml_dtypes, such as "float32".
REDPOLL_API std::string_view name_of(DType dtype);

/// The bytes that one element takes.
REDPOLL_API std::size_t size_of(DType dtype);

/// The DType of a C++ arithmetic type.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  } else {
    const int narrowest = static_cast<int>(std::is_signed_v<T> ? DType::kInt8 : DType::kUInt8);
    return static_cast<DType>(narrowest + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4));
  }
}

/// A dense row-major array. Copies of a Tensor share its elements.
class REDPOLL_API Tensor {
 public:
  /// A float32 tensor of shape [0].
  Tensor() = default;

  /// A new tensor of zeros, or of empty strings.
  Tensor(DType dtype, std::vector<std::int64_t> shape);

  /// Uses `data` in place. Unless `owner` keeps it alive, it must outlast the tensor and its copies.
  Tensor(DType dtype, std::vector<std::int64_t> shape, const void* data, std::shared_ptr<void> owner = {});

  /// Uses the elements of a vector, array or span in place. Throws InputError if `shape` holds another count.
  template <class Container>
  static Tensor view(const Container& elements, std::vector<std::int64_t> shape) {
    const std::span span(elements);
    Tensor tensor(dtype_of<typename decltype(span)::value_type>(), std::move(shape), span.data());
    tensor.expect_size(span.size());
    return tensor;
  }

  /// Copies the strings. Throws InputError if `shape` holds another count.
  static Tensor from_strings(std::span<const std::string_view> strings, std::vector<std::int64_t> shape);

  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::size_t size() const { return size_; }
  std::size_t bytes() const { return size_ * size_of(dtype_); }
  const void* data() const { return data_; }
  void* data() { return data_; }

  /// What keeps the elements alive; null for a tensor that only borrows them.
  const std::shared_ptr<void>& owner() const { return owner_; }

  /// The elements. Throws InputError unless T is the tensor's type.
  template <class T>
  std::span<const T> values() const {
    expect_dtype(dtype_of<T>());
    return {static_cast<const T*>(data_), size_};
  }
  template <class T>
  std::span<T> values() {
    expect_dtype(dtype_of<T>());
    return {static_cast<T*>(data_), size_};
  }

  /// They live as long as the tensor or a copy of it. Throws InputError unless the type is kString.
  std::vector<std::string_view> strings() const;

 private:
  void expect_dtype(DType dtype) const;
  void expect_size(std::size_t size) const;

  DType dtype_ = DType::kFloat32;
  std::vector<std::int64_t> shape_{0};
  std::size_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

/// A map from N integers or strings to as many values. Values of shape [rows, N] are a sequence of maps.
struct Map {
  Tensor keys;
  Tensor values;
};

class TensorList;

/// What a model takes or gives: a tensor, a sequence of tensors, a map, or nothing (an empty optional).
class REDPOLL_API Data {
 public:
  Data() = default;
  Data(Tensor tensor) : content_(std::move(tensor)) {}
  Data(std::vector<Tensor> sequence);
  Data(Map map) : content_(std::make_shared<const Map>(std::move(map))) {}

  bool is_none() const { return std::holds_alternative<std::monostate>(content_); }
  bool is_tensor() const { return std::holds_alternative<Tensor>(content_); }
  bool is_sequence() const { return std::holds_alternative<std::shared_ptr<const TensorList>>(content_); }
  bool is_map() const { return std::holds_alternative<std::shared_ptr<const Map>>(content_); }

  /// These throw InputError if the content is of another kind.
  const Tensor& tensor() const;
  const std::vector<Tensor>& sequence() const;
  const Map& map() const;

 private:
  friend class TensorList;

  std::variant<std::monostate, Tensor, std::shared_ptr<const TensorList>, std::shared_ptr<const Map>> content_;
};

/// How stored integers map to real numbers: real = (stored - zero_point) * scale.
struct Quantization {
  std::vector<float> scales;
  std::vector<std::int64_t> zero_points;
  int axis = 0;                 ///< The axis that several scales run along.
  std::int64_t block_size = 0;  ///< How many elements along `axis` share a scale; 0 for one scale per index.
};

}  // namespace redpoll
