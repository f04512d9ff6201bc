// MNN's own lowest level, which a model with fixed shapes is saved in: strided copies, and loops of strided arithmetic.
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/control.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/special/rearrange.hpp"
#include "ops/special/regions.hpp"

namespace redpoll::mnn {
namespace {

Layout layout_of(const fb::View* view) {
  return {Extents(integers_of(required(view, "view").strides())), view->offset()};
}

struct Raster {
  Results operator()(Builder& b, const Operands& x) const {
    return copy_regions(b, x.from(0), regions, dtype ? *dtype : x[0]->dtype(), shape);
  }

  std::vector<Region> regions;
  Shape shape;
  std::optional<DType> dtype;  // Of the operands, if absent.
};

// Each region is the offset and three strides of its source, the same of its target, and three sizes.
std::vector<Region> regions_from(std::span<const int64_t> numbers) {
  constexpr size_t kPerRegion = 11;
  std::vector<Region> regions;
  for (; numbers.size() >= kPerRegion; numbers = numbers.subspan(kPerRegion)) {
    const auto triple = [&](size_t first) { return Extents(numbers.subspan(first, 3)); };
    regions.push_back({triple(8), {triple(1), numbers[0]}, {triple(5), numbers[4]}});
  }
  return regions;
}

Lowering read_raster(Operation& n) {
  Raster raster;
  const auto* options = n.find<fb::Extra>();
  if (options == nullptr) {
    const fb::Description& described = required(n.described[0], "regions");
    raster.shape = to_shape(integers_of(required(described.blob(), "shape").dims()));
    raster.dtype = dtype_from(described.blob()->element());
    for (const fb::Region* region : items_of(described.regions())) {
      raster.regions.push_back(
          {Extents(integers_of(region->size())), layout_of(region->from()), layout_of(region->to())});
    }
    return raster;
  }
  std::optional<int> code;
  int bits = 32;
  for (const fb::Attribute* attribute : items_of(options->attributes())) {
    const std::string name = string_of(attribute->name());
    const std::vector<int64_t> list =
        integers_of(attribute->list() != nullptr ? attribute->list()->integers() : nullptr);
    if (name == "shape") {
      raster.shape = to_shape(list);
    } else if (name == "region") {
      raster.regions = regions_from(list);
    } else if (name == "format") {
      constexpr int kPackedLast = 3;  // NHWC4
      if (attribute->integer() == kPackedLast) fail<UnsupportedError>("the format NHWC4");
      n.set_format(static_cast<Format>(attribute->integer()));
    } else if (name == "code") {
      code = attribute->integer();
    } else if (name == "bits") {
      bits = attribute->integer();
    } else {
      fail<UnsupportedError>("the attribute '{}'", name);
    }
  }
  if (code && n.formats.empty()) {
    const DType integer = bits == 8 ? DType::kInt8 : DType::kInt32;
    raster.dtype = meaning_of(*code, std::array{integer, DType::kUInt8, DType::kFloat32}, "the type code");
  }
  return raster;
}

/// The elements of a tensor that a command touches on each trip.
struct Access {
  size_t tensor;
  Layout layout;
  int64_t step = 0;      // How far the offset moves with the trip.
  int64_t counter = -1;  // If not negative, a tensor whose elements stand in for the trips' numbers.
};

struct Command {
  std::vector<Access> accesses;  // The target, then the operands.
  Extents size;
  std::function<Value*(Builder&, const Operands&)> compute;
  bool is_product = false;  // The sizes are then the rows, the depth and the columns.
  std::optional<BinaryKind> combine;
};

Command read_command(const fb::Command& stored, size_t tensor_count, fb::Source source) {
  Command command{.size = Extents(integers_of(stored.size())), .combine = combination(stored.combine())};
  const std::vector<const fb::View*> views = items_of(stored.views());
  const std::vector<int64_t> tensors = integers_of(stored.tensors());
  std::vector<int64_t> steps = integers_of(stored.steps());
  std::vector<int64_t> counters = integers_of(stored.counters());
  validate(views.size() >= 2 && views.size() == tensors.size() && command.size.size() == 3, "a command is incomplete");
  steps.resize(views.size());
  counters.resize(views.size(), -1);
  for (size_t i = 0; i < views.size(); ++i) {
    const Access& access = command.accesses.emplace_back(
        Access{static_cast<size_t>(tensors[i]), layout_of(views[i]), steps[i], counters[i]});
    validate(access.tensor < tensor_count && access.counter < static_cast<int64_t>(tensor_count) &&
                 access.layout.strides.size() == 3,
             "a command has a view of no tensor");
  }

  const fb::Op& op = required(stored.op(), "operator for a command");
  command.is_product = op.type() == OpType::MatMul;
  if (!command.is_product && op.type() != OpType::BinaryOp && op.type() != OpType::UnaryOp) {
    fail<UnsupportedError>("a command of the type {}", fb::EnumNameOpType(op.type()));
  }
  if (command.is_product) {
    // The factors are dense, whatever their views say.
    const auto& options = required(op.options_as_MatMul(), "options for a product");
    validate(command.accesses.size() >= 3, "a product has one factor");
    const Extents& size = command.size;
    command.accesses[1].layout.strides = options.transpose_left() ? Extents{1, size[0], 0} : Extents{size[1], 1, 0};
    command.accesses[2].layout.strides = options.transpose_right() ? Extents{0, 1, size[1]} : Extents{0, size[2], 1};
    command.compute = [](Builder& b, const Operands& x) {
      return x.optional(2) != nullptr ? add(b, matmul(b, x[0], x[1]), x[2]) : matmul(b, x[0], x[1]);
    };
  } else if (const fb::Binary* binary = op.options_as_Binary()) {
    command.compute = [f = binary_function(binary->function(), source)](Builder& b, const Operands& x) {
      return f(b, x[0], x[1]);
    };
  } else if (const fb::Unary* unary = op.options_as_Unary()) {
    command.compute = [f = unary_function(unary->function(), source)](Builder& b, const Operands& x) {
      return f(b, x[0]);
    };
  } else {
    command.compute = [](Builder&, const Operands& x) { return x[0]; };
  }
  return command;
}

// The positions that access number `which` touches, as [trips, sizes...]. For a product they are matrices.
Value* positions_of(Builder& b, const Command& command, size_t which, const Operands& tensors, Value* trips) {
  const Access& access = command.accesses[which];
  if (access.counter >= 0) trips = cast(b, gather(b, tensors[access.counter], trips, 0), DType::kInt64);
  Value* positions = add(b, mul(b, trips, b.from_dim(access.step)), b.from_dim(access.layout.offset));
  constexpr std::array kAbsentFromProduct{1, 2, 0, 1};
  for (int axis = 0; axis < command.size.size(); ++axis) {
    if (command.is_product && axis == kAbsentFromProduct[which % kAbsentFromProduct.size()]) continue;
    const int64_t stride = command.is_product && which == 3 ? axis / 2 : access.layout.strides[axis];
    positions = add(b, unsqueeze(b, positions, {-1}), mul(b, iota(b, command.size[axis]), b.from_dim(stride)));
  }
  return forbid_negative(b, positions);
}

// Runs each command for all of `trips` at once, on flat tensors.
Values run_commands(Builder& b, const std::vector<Command>& commands, Operands tensors, Value* trips) {
  for (const Command& command : commands) {
    Operands operands;
    for (size_t i = 1; i < command.accesses.size(); ++i) {
      operands.values.push_back(
          gather(b, tensors[command.accesses[i].tensor], positions_of(b, command, i, tensors, trips), 0));
    }
    Value* positions = positions_of(b, command, 0, tensors, trips);
    const Shape flat{product(positions->shape())};
    const size_t target = command.accesses[0].tensor;
    tensors.values[target] = scatter_elements(b, tensors[target], reshape(b, positions, flat),
                                              reshape(b, command.compute(b, operands), flat), 0, command.combine);
  }
  return tensors.values;
}

struct CommandLoop {
  Results operator()(Builder& b, const Operands& x) const {
    Values tensors(tensor_count, b.from_dims({}));
    for (size_t i = 0; i < inputs.size(); ++i) tensors[inputs[i]] = reshape_inferring(b, x[i], {-1});
    for (size_t i = 0; i < outputs.size(); ++i) {
      Value* earlier = x.optional(inputs.size() + i);
      const Shape flat{product(*types[i].shape)};
      tensors[outputs[i]] = earlier != nullptr ? reshape(b, earlier, flat) : filled(b, types[i].dtype, flat, 0);
    }
    tensors = run_commands(b, setup, {tensors}, iota(b, 1));

    const auto reads_target = [](const Command& command) {
      return std::ranges::count(command.accesses, command.accesses[0].tensor, &Access::tensor) > 1;
    };
    if (commands.size() == 1 && !reads_target(commands[0])) {
      tensors = run_commands(b, commands, {tensors}, iota(b, trips));
    } else {
      tensors =
          loop(b, {b.from_dim(trips), nullptr, tensors, {}}, [all = commands](Builder& inner, const Values& state) {
            Values next = run_commands(inner, all, {Operands{state}.from(2)}, reshape(inner, state[0], {1}));
            next.insert(next.begin(), state[1]);
            return next;
          });
    }
    Values results;
    for (size_t i = 0; i < outputs.size(); ++i) results.push_back(reshape(b, tensors[outputs[i]], *types[i].shape));
    return results;
  }

  size_t tensor_count;
  std::vector<int64_t> inputs;  // The loop numbers its tensors in its own way.
  std::vector<int64_t> outputs;
  int64_t trips;
  std::vector<Type> types;  // Of the outputs.
  std::vector<Command> setup;
  std::vector<Command> commands;
};

constexpr OperatorEntry kRegionTable[] = {
    {OpType::Raster, read_raster},
};

}  // namespace

Lowering read_commands(Operation& n) {
  const auto& options = n.options<fb::Commands>();
  CommandLoop result{n.formats.size(), integers_of(options.inputs()), integers_of(options.outputs()), options.trips()};
  const auto exists = [&](int64_t tensor) { return static_cast<size_t>(tensor) < result.tensor_count; };
  validate(std::ranges::all_of(result.inputs, exists) && std::ranges::all_of(result.outputs, exists),
           "the loop names a tensor that it lacks");
  validate(result.inputs.size() + result.outputs.size() == result.tensor_count, "the loop numbers {} of its {} tensors",
           result.inputs.size() + result.outputs.size(), result.tensor_count);
  std::vector<const fb::Description*> descriptions = items_of(options.results());
  if (descriptions.empty()) descriptions = n.described;
  validate(descriptions.size() == n.output_count() && descriptions.size() == result.outputs.size(),
           "{} of {} outputs have a shape", descriptions.size(), n.output_count());
  for (const fb::Description* description : descriptions) {
    const fb::Blob& blob = required(required(description, "shape").blob(), "shape");
    n.output_formats[result.types.size()] = blob.format();
    result.types.push_back(Type::tensor(dtype_from(blob.element()), to_shape(integers_of(blob.dims()))));
  }
  for (const fb::Command* command : items_of(options.setup())) {
    // One with no operator clears an output, and those start as zeros anyway.
    if (command->op() != nullptr) result.setup.push_back(read_command(*command, result.tensor_count, n.source));
  }
  for (const fb::Command* command : items_of(options.commands()))
    result.commands.push_back(read_command(*command, result.tensor_count, n.source));
  return result;
}

OperatorTable region_operators() { return kRegionTable; }

}  // namespace redpoll::mnn
