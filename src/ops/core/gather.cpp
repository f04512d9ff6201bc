#include "ops/core/gather.hpp"

#include <cstring>

#include "ops/builder/deferred.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/scalar_math.hpp"

namespace redpoll {
namespace {

using Kind = Addressing::Kind;

// Calls `visit(first, count)` for each block of `data` that the indices pick, in the order of the gathered tensor.
template <class Visit>
void for_each_block(const Addressing& addressing, const Extents& data, const TensorRef& indices, const Visit& visit) {
  const int axis = addressing.axis;
  const int64_t count = indices.count();
  if (addressing.kind == Kind::kAxis) {
    const AxisSplit split(data, axis);
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      for (int64_t i = 0; i < count; ++i) {
        visit((outer * split.length + read_index(indices, i, split.length)) * split.inner, split.inner);
      }
    }
  } else if (addressing.kind == Kind::kElements) {
    Extents strides = dense_strides(data);
    const int64_t stride = std::exchange(strides[axis], 0);
    Extents position = Extents::filled(data.size(), 0);
    for (int64_t i = 0; i < count; ++i, advance(position, indices.shape)) {
      visit(dot(position, strides) + read_index(indices, i, data[axis]) * stride, 1);
    }
  } else {
    const auto depth = static_cast<int>(indices.shape.back());
    const int64_t block = data.product(axis + depth, data.size());
    const int64_t tuples = indices.shape.product(axis, indices.rank() - 1);
    for (int64_t batch = 0, next = 0; batch < data.product(0, axis); ++batch) {
      for (int64_t tuple = 0; tuple < tuples; ++tuple) {
        int64_t first = batch;
        for (int i = axis; i < axis + depth; ++i) first = first * data[i] + read_index(indices, next++, data[i]);
        visit(first * block, block);
      }
    }
  }
}

// Most blocks are single elements, for which a call to memcpy would be the whole cost.
void copy_block(std::byte* target, const std::byte* source, int64_t bytes) {
  if (bytes == 4) {
    std::memcpy(target, source, 4);
  } else if (bytes > 0) {
    copy_bytes(target, source, bytes);
  }
}

Shape gathered_shape(Builder& b, const Addressing& addressing, const Value* data, Value* indices) {
  validate_integer(indices, "an index");
  const Shape& whole = data->shape();
  const int axis = addressing.axis;
  Shape shape = indices->shape();
  if (addressing.kind == Kind::kAxis) {
    shape.insert(shape.begin(), whole.begin(), whole.begin() + axis);
    shape.insert(shape.end(), whole.begin() + axis + 1, whole.end());
  } else if (addressing.kind == Kind::kElements) {
    validate(indices->rank() == data->rank(), "the indices have {} axes and the data {}", indices->rank(),
             data->rank());
    for (int i = 0; i < data->rank(); ++i) {
      if (i != axis)
        b.require(less_equal(shape[i], whole[i]), "indices of shape {} exceed data of shape {}", {shape, whole});
    }
  } else {
    const int64_t depth = indices->dim(-1).is_constant() ? indices->dim(-1).constant() : demand_extents(indices).back();
    validate(axis < indices->rank() && depth <= data->rank() - axis, "indices of shape {} do not fit data of shape {}",
             to_string(shape), to_string(whole));
    for (int i = 0; i < axis; ++i) {
      b.require_equal(shape[i], whole[i], "indices of shape {} and data of shape {} differ in batch", {shape, whole});
    }
    shape.pop_back();
    shape.insert(shape.end(), whole.begin() + axis + depth, whole.end());
  }
  return shape;
}

Value* add_gather(Builder& b, Addressing addressing, Value* data, Value* indices) {
  return b.add(std::make_shared<Gather>(addressing), {data, indices}, data->dtype(),
               gathered_shape(b, addressing, data, indices));
}

Value* add_scatter(Builder& b, Addressing addressing, const Values& operands, std::optional<BinaryKind> combine) {
  const Value* data = operands[0];
  const Shape& given = operands[2]->shape();
  validate_same_dtype(data, operands[2]);
  const Shape wanted = gathered_shape(b, addressing, data, operands[1]);
  Dim fits = given.size() == wanted.size() ? 1 : 0;
  for (size_t i = 0; fits != 0 && i < wanted.size(); ++i) fits = both(fits, equal(given[i], wanted[i]));
  b.require(fits, "the updates have the shape {}, but the indices need {}", {given, wanted});
  return b.add(std::make_shared<Scatter>(addressing, combine), operands, data->dtype(), data->shape());
}

}  // namespace

int64_t read_index(const TensorRef& indices, int64_t position, int64_t length) {
  const int64_t index =
      indices.dtype == DType::kInt64 ? indices.as<int64_t>()[position] : indices.get<int64_t>(position);
  if (index < -length || index >= length)
    fail<InputError>("index {} is out of range for an axis of length {}", index, length);
  return index < 0 ? index + length : index;
}

void for_each_pick(const Addressing& addressing, const Extents& data, const TensorRef& indices,
                   FunctionRef<void(int64_t)> visit) {
  for_each_block(addressing, data, indices, [&](int64_t first, int64_t /*count*/) { visit(first); });
}

Value* pick(Builder& b, Value* data, int64_t axis, const Dim& index) {
  const Dim& length = data->dim(axis);
  b.require(both(less_equal(0 - length, index), less(index, length)),
            "index {} is out of range for an axis of length {}", {index, length});
  return squeeze(b, slice_axis(b, data, axis, select(less(index, 0), index + length, index), 1), {axis});
}

Value* gather(Builder& b, Value* data, Value* indices, int64_t axis) {
  validate_integer(indices, "an index");
  const std::optional<Shape> known = known_elements(indices);
  if (known && indices->rank() == 0) return pick(b, data, axis, known->front());
  return add_gather(b, {Kind::kAxis, data->axis(axis)}, data, indices);
}

Value* gather_elements(Builder& b, Value* data, Value* indices, int64_t axis) {
  return add_gather(b, {Kind::kElements, data->axis(axis)}, data, indices);
}

Value* gather_tuples(Builder& b, Value* data, Value* indices, int64_t batch_axes) {
  validate(batch_axes >= 0 && batch_axes <= data->rank(), "there cannot be {} batch axes", batch_axes);
  return add_gather(b, {Kind::kTuples, static_cast<int>(batch_axes)}, data, indices);
}

void Gather::evaluate(const Call& call) const {
  const TensorRef& data = call.input(0);
  const int64_t size = data.element_size();
  auto* next = call.output().as<std::byte>();
  for_each_block(addressing, data.shape, call.input(1), [&](int64_t first, int64_t count) {
    copy_block(next, data.as<std::byte>() + first * size, count * size);
    next += count * size;
  });
}

Value* scatter(Builder& b, Value* data, Value* indices, Value* updates, int64_t axis,
               std::optional<BinaryKind> combine) {
  return add_scatter(b, {Kind::kAxis, data->axis(axis)}, {data, indices, updates}, combine);
}

Value* scatter_elements(Builder& b, Value* data, Value* indices, Value* updates, int64_t axis,
                        std::optional<BinaryKind> combine) {
  return add_scatter(b, {Kind::kElements, data->axis(axis)}, {data, indices, updates}, combine);
}

Value* scatter_tuples(Builder& b, Value* data, Value* indices, Value* updates, std::optional<BinaryKind> combine) {
  return add_scatter(b, {Kind::kTuples, 0}, {data, indices, updates}, combine);
}

void Scatter::evaluate(const Call& call) const {
  const TensorRef& updates = call.input(2);
  const TensorRef& out = call.output();
  const int64_t size = out.element_size();
  copy_bytes(out.data, call.input(0).data, out.bytes());
  int64_t next = 0;
  for_each_block(addressing, out.shape, call.input(1), [&](int64_t first, int64_t count) {
    if (!combine) {
      copy_block(out.as<std::byte>() + first * size, updates.as<std::byte>() + next * size, count * size);
    } else {
      with_wide_type(out.dtype, [&]<class Wide>(Wide) {
        for (int64_t i = 0; i < count; ++i) {
          auto value = out.get<Wide>(first + i);
          const auto update = updates.get<Wide>(next + i);
          apply(*combine, &value, &update, 1);
          out.set(first + i, value);
        }
      });
    }
    next += count;
  });
}

}  // namespace redpoll
