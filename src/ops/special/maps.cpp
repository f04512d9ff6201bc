#include "ops/special/maps.hpp"

namespace redpoll {
namespace {

struct SplitMap final : DynamicOperator {
  std::string_view name() const override { return "SplitMap"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    return {host.memory().keep(inputs[0].map().keys), host.memory().keep(inputs[0].map().values)};
  }
};

struct ZipMaps final : DynamicOperator {
  std::string_view name() const override { return "ZipMaps"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    return {Map{host.memory().keep(inputs[0].tensor()), host.memory().keep(inputs[1].tensor())}};
  }
};

}  // namespace

Values split_map(Builder& b, Value* map) {
  validate(map->type.kind == Type::Kind::kMap, "expected a map, but got {}", to_string(map->type));
  const Shape shape{b.new_extent()};
  return b.add_dynamic(std::make_shared<SplitMap>(), {map},
                       {Type::tensor(map->type.key_dtype, shape), Type::tensor(map->dtype(), shape)});
}

Value* zip_maps(Builder& b, Value* keys, Value* values) {
  validate(keys->rank() == 1 && values->rank() == 2, "maps cannot be made of {}", to_string(values->type));
  b.require_equal(keys->dim(0), values->dim(1), "there are {} keys and {} values", {keys->dim(0), values->dim(1)});
  return b.add_dynamic(std::make_shared<ZipMaps>(), {keys, values},
                       {Type::map(keys->dtype(), values->dtype(), true)})[0];
}

}  // namespace redpoll
