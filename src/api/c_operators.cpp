// The C API's custom operators.
#include "api/c_support.hpp"

// NOLINTBEGIN(readability-identifier-naming): this is the C API's name.
struct redpoll_shapes {
  std::vector<redpoll::TensorInfo> infos;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace redpoll;
using namespace redpoll::c;

class COperator final : public CustomOperator {
 public:
  COperator(redpoll_shape_rule shape_rule, redpoll_kernel kernel, void* context)
      : shape_rule_(shape_rule), kernel_(kernel), context_(context) {}

  std::vector<TensorInfo> shape_rule(std::span<const std::optional<TensorInfo>> inputs,
                                     const AttributeMap& attributes) const override {
    std::vector<const redpoll_info*> infos;
    for (const std::optional<TensorInfo>& input : inputs)
      infos.push_back(input ? reinterpret_cast<const redpoll_info*>(&*input) : nullptr);
    const redpoll_tensors listed{{attributes.begin(), attributes.end()}};
    redpoll_shapes outputs;
    throw_if(shape_rule_(context_, infos.data(), infos.size(), &listed, &outputs));
    return std::move(outputs.infos);
  }

  std::vector<Tensor> kernel(std::span<const std::optional<Tensor>> inputs,
                             const AttributeMap& attributes) const override {
    redpoll_tensors given;
    for (const std::optional<Tensor>& input : inputs)
      given.entries.emplace_back(input ? text("input {}", given.entries.size()) : "", input.value_or(Tensor()));
    const redpoll_tensors listed{{attributes.begin(), attributes.end()}};
    redpoll_tensors outputs;
    throw_if(kernel_(context_, &given, &listed, &outputs));
    std::vector<Tensor> results;
    for (auto& [name, tensor] : outputs.entries) results.push_back(std::move(tensor));
    return results;
  }

 private:
  static void throw_if(const char* failure) {
    if (failure != nullptr) throw std::runtime_error(failure);
  }

  redpoll_shape_rule shape_rule_;
  redpoll_kernel kernel_;
  void* context_;
};

}  // namespace

redpoll_status redpoll_options_add_operator(redpoll_options* options, const char* name, redpoll_shape_rule shape_rule,
                                            redpoll_kernel kernel, void* context) {
  return guarded([&] {
    required(options, "options")->operators[required(name, "name")] =
        std::make_shared<COperator>(required(shape_rule, "shape_rule"), required(kernel, "kernel"), context);
  });
}

redpoll_status redpoll_shapes_add(redpoll_shapes* shapes, redpoll_dtype dtype, const int64_t* shape, size_t rank) {
  return guarded([&] {
    std::vector<Dimension> dimensions;
    for (const int64_t extent : extents_from(shape, rank))
      dimensions.push_back(extent == -1 ? Dimension(std::string()) : extent);
    required(shapes, "shapes")->infos.push_back({{}, checked_dtype(dtype), std::move(dimensions)});
  });
}
