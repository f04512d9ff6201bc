// A run of DeviceOps as one node of the host's graph, which becomes one submission.
#pragma once

#include "backends/vulkan/device_op.hpp"
#include "backends/vulkan/resources.hpp"

namespace redpoll::vulkan {

/// Its outputs are its results and then a handle: an int64, by which a later region finds what this one has kept.
struct Region final : Op {
  /// Where a value lives.
  struct Slot {
    enum class Home {
      kHost,      ///< In an input that no shader reads.
      kConstant,  ///< In a buffer of its own, which is filled from an input at load.
      kUploaded,  ///< In the arena, from the start of a run.
      kComputed,  ///< In the arena, from its step on.
      kKept,      ///< In a buffer of its own, for later regions.
      kBorrowed,  ///< In one that an earlier region has kept.
      kView,      ///< In another slot.
      kCache,
    };

    bool is_in_arena() const { return home == Home::kUploaded || home == Home::kComputed; }

    Home home;
    DType dtype;
    DType stored;  ///< Its type on the GPU.
    Shape shape;
    int root = 0;          ///< The slot that holds the bytes: this one, unless it is a view.
    size_t input = 0;      ///< What it comes from. For kBorrowed, that is a handle.
    int kept_slot = 0;     ///< For kBorrowed, its number in the other region.
    bool is_half = false;  ///< Whether a shader reads it as reals of 16 bits.
    CacheLayer layer{};
  };

  struct Step {
    std::shared_ptr<const DeviceOp> op;
    std::vector<int> inputs;
    int output = 0;
    int cache = 0;
    std::vector<OriginPtr> origins;  ///< Its own, and those that it has absorbed.
    std::string_view note;

    /// Nothing for the bindings that are no slot.
    std::optional<int> slot_of(const Binding& binding) const;
  };

  std::string_view name() const override { return "Region"; }

  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<int> results;
};

/// Replaces the nodes that are on the device, which are DeviceOps and reshapes, with as few regions as can be.
void form_regions(Graph& graph, const Resources& resources);

}  // namespace redpoll::vulkan
