// An operator as the GPU runs it: shaders that are fixed at load, and a rule that turns shapes into dispatches of them.
#pragma once

#include <functional>

#include "backends/vulkan/chain.hpp"

namespace redpoll::vulkan {

/// What a shader has at one of its bindings.
struct Binding {
  enum class Kind {
    kNothing,
    kInput,
    kWeights,  ///< An input that the precision may store as float16.
    kBytes,    ///< A constant input, just as the file has it.
    kResult,
    kScratch,
    kTable,
    kCache,
  };

  bool is_input() const { return kind == Kind::kInput || kind == Kind::kWeights || kind == Kind::kBytes; }

  Kind kind = Kind::kNothing;
  size_t input = 0;
};

/// One pipeline. Nothing in it depends on the sizes of a run.
struct Pass {
  const char* shader;
  std::vector<int> constants;     ///< The shader's own.
  std::vector<Binding> operands;  ///< Likewise.
  bool has_quads = false;
  Binding target{Binding::Kind::kResult};
};

/// Integers that the host works out for a shader in each run, such as checked indices.
struct Table {
  int64_t words = 0;
  std::function<void(int* words)> fill;
  std::string key;  ///< Unless it is empty, the tables of a region that have the same are one.
};

/// What a DeviceOp does for one set of shapes.
struct Work {
  struct Dispatch {
    size_t pass;
    int64_t groups;
    int64_t trips;  ///< Of all the loops of one thread, at most.
    std::vector<std::byte> parameters;
  };

  template <class Parameters>
  void add(size_t pass, int64_t groups, const Parameters& parameters, int64_t trips = 0) {
    const auto bytes = std::as_bytes(std::span(&parameters, 1));
    dispatches.push_back({pass, groups, trips, {bytes.begin(), bytes.end()}});
  }

  std::string_view method;  ///< This and the next are as in Task.
  double float_operations = 0;
  std::vector<Dispatch> dispatches;
  int64_t scratch_floats = 0;
  Table table;
};

inline int64_t groups_for(int64_t threads) { return div_up(threads, glsl::kThreads); }

/// It has one result. The inputs that no pass binds stay on the host, for its table.
struct DeviceOp final : Op {
  struct Cache {
    CacheLayer layer;
    bool is_half;
  };

  /// As Kernel::prepare. In the call, only the inputs on the host ever have addresses.
  using Prepare = std::function<Work(const Call&)>;

  DeviceOp(std::string_view step_name, std::vector<Pass> all_passes, Prepare rule, std::optional<Chain> end = Chain())
      : label(step_name), passes(std::move(all_passes)), prepare(std::move(rule)), chain(std::move(end)) {}
  std::string_view name() const override { return label; }

  /// Whether the pass ends in the chain.
  bool has_chain(const Pass& pass) const { return chain && pass.target.kind == Binding::Kind::kResult; }
  /// From the first of the shader's own on, with the chain's.
  std::vector<Binding> bindings(const Pass& pass) const;
  /// How its passes read an input.
  Binding::Kind role_of(size_t input) const;

  std::string_view label;
  std::vector<Pass> passes;
  Prepare prepare;
  std::optional<Chain> chain;  ///< Absent if its shaders have none.
  std::optional<Cache> cache;
};

}  // namespace redpoll::vulkan
