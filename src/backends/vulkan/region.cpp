#include "backends/vulkan/region.hpp"

#include <unordered_map>
#include <unordered_set>

#include "backends/vulkan/placement.hpp"
#include "ops/core/reshape.hpp"
#include "passes/partition.hpp"

namespace redpoll::vulkan {
namespace {

using Home = Region::Slot::Home;
using Role = Binding::Kind;

bool is_device_view(const Node& node) { return is_on_device(node) && node.as<Reshape>() != nullptr; }

bool is_read_by_host(const Value* value) {
  return value->is_output || !std::ranges::all_of(value->users, [](const Node* user) { return is_on_device(*user); });
}

bool reaches_host(const Value* value) {
  return is_read_by_host(value) || std::ranges::any_of(value->users, [](const Node* user) {
           return is_device_view(*user) && is_read_by_host(user->output());
         });
}

// Which values are stored as float16. The precision asks for that of large weights and of all that follows from them.
// Masks, positions and angles do not, and could not bear it.
class Storage {
 public:
  explicit Storage(const Resources& resources)
      : has_halves_(resources.gpu()->traits().stores_halves), wants_halves_(has_halves_ && resources.stores_halves()) {}

  // In the graph's order.
  void visit(const Node& node) {
    const auto* op = node.as<DeviceOp>();
    for (size_t i = 0; wants_halves_ && i < node.inputs.size(); ++i) {
      const Role role = op != nullptr ? op->role_of(i) : Role::kNothing;
      if (activations_.contains(node.inputs[i]) || role == Role::kBytes || is_large_weights(node.inputs[i], role))
        activations_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  DType of(const Value* value, Role role) const {
    if (role == Role::kBytes || role == Role::kNothing || (has_halves_ && value->dtype() == DType::kFloat16))
      return value->dtype();
    if (wants_halves_ && is_large_weights(value, role) && fits_halves(*value->constant)) return DType::kFloat16;
    const bool stays_on_device = value->made_by<DeviceOp>() != nullptr && !reaches_host(value);
    return stays_on_device && activations_.contains(value) ? DType::kFloat16 : DType::kFloat32;
  }

 private:
  static bool is_large_weights(const Value* value, Role role) {
    constexpr size_t kLeastCount = 256;
    return role == Role::kWeights && value->constant && value->constant->size() >= kLeastCount;
  }

  static bool fits_halves(const Tensor& weights) {
    constexpr float kLargestHalf = 65504;
    return std::ranges::none_of(weights.values<float>(), [](float x) { return std::abs(x) > kLargestHalf; });
  }

  bool has_halves_;
  bool wants_halves_;
  std::unordered_set<const Value*> activations_;
};

class RegionFormer {
 public:
  RegionFormer(Graph& graph, const Resources& resources) : graph_(graph), storage_(resources) {}

  // The graph changes only once all regions are described, since a later one still tells an earlier what to keep.
  void run() {
    const std::vector<std::vector<Node*>> runs = partition(graph_, &is_on_device);
    for (const Node& node : graph_.nodes()) storage_.visit(node);
    for (const std::vector<Node*>& nodes : runs) describe(nodes);
    auto place = graph_.nodes().begin();
    for (size_t i = 0; i < runs.size(); ++i) {
      while (&*place != runs[i].front()) ++place;
      insert(drafts_[i], place, i);
    }
    for (const Draft& draft : drafts_) {
      for (size_t i = 0; i < draft.results.size(); ++i) graph_.replace(draft.results[i], draft.node->outputs[i]);
    }
    graph_.sweep();
  }

 private:
  struct Draft {
    std::shared_ptr<Region> region = std::make_shared<Region>();
    Values inputs;
    std::map<size_t, size_t> handles;  // Which of those is the handle of each earlier region that it borrows from.
    Values results;
    std::map<std::pair<const Value*, Role>, int> slots;
    Node* node = nullptr;
  };

  Draft& draft() { return drafts_.back(); }

  void describe(const std::vector<Node*>& nodes) {
    Region& region = *drafts_.emplace_back().region;
    for (const Node* node : nodes) {
      if (node->as<DeviceOp>() != nullptr) add_step(*node);
      if (!is_read_by_host(node->output())) continue;
      draft().results.push_back(node->output());
      region.results.push_back(slot_of(node->output(), Role::kInput));
    }
  }

  void add_step(const Node& node) {
    Region::Step step{
        .op = std::static_pointer_cast<const DeviceOp>(node.op), .origins = node.absorbed, .note = node.note};
    step.origins.insert(step.origins.begin(), node.origin);
    for (size_t i = 0; i < node.inputs.size(); ++i) step.inputs.push_back(slot_of(node.inputs[i], step.op->role_of(i)));
    step.output = define(node.output(), Role::kInput, Home::kComputed);
    computed_[node.output()] = {drafts_.size() - 1, step.output};
    if (const std::optional<DeviceOp::Cache>& cache = step.op->cache)
      step.cache = add({.home = Home::kCache, .is_half = cache->is_half, .layer = cache->layer});
    draft().region->steps.push_back(std::move(step));
  }

  int add(Region::Slot slot) {
    std::vector<Region::Slot>& slots = draft().region->slots;
    slot.root = static_cast<int>(slots.size());
    return slots.emplace_back(std::move(slot)).root;
  }

  int define(const Value* value, Role role, Home home) {
    const DType stored = storage_.of(value, role);
    return draft().slots[{value, role}] = add({.home = home,
                                               .dtype = value->dtype(),
                                               .stored = stored,
                                               .shape = value->shape(),
                                               .input = draft().inputs.size(),
                                               .is_half = role != Role::kBytes && stored == DType::kFloat16});
  }

  int slot_of(Value* value, Role role) {
    if (role == Role::kWeights && !value->constant) role = Role::kInput;
    if (const auto known = draft().slots.find({value, role}); known != draft().slots.end()) return known->second;
    if (value->producer != nullptr && is_device_view(*value->producer)) return view_of(value);
    if (computed_.contains(value)) return borrow(value);
    const Home on_device = value->constant ? Home::kConstant : Home::kUploaded;
    const int number = define(value, role, role == Role::kNothing ? Home::kHost : on_device);
    draft().inputs.push_back(value);
    return number;
  }

  int view_of(const Value* value) {
    const int base = slot_of(value->producer->inputs[0], Role::kInput);
    std::vector<Region::Slot>& slots = draft().region->slots;
    Region::Slot view = slots[base];
    view.home = Home::kView;
    view.shape = value->shape();
    slots.push_back(std::move(view));
    return draft().slots[{value, Role::kInput}] = static_cast<int>(slots.size()) - 1;
  }

  int borrow(const Value* value) {
    const auto [owner, kept] = computed_.at(value);
    drafts_[owner].region->slots[kept].home = Home::kKept;
    const auto [handle, is_new] = draft().handles.emplace(owner, draft().inputs.size());
    if (is_new) draft().inputs.push_back(nullptr);
    const int number = define(value, Role::kInput, Home::kBorrowed);
    draft().region->slots[number].input = handle->second;
    draft().region->slots[number].kept_slot = kept;
    return number;
  }

  void insert(Draft& draft, Graph::Position place, size_t number) {
    for (const auto& [owner, input] : draft.handles) draft.inputs[input] = drafts_[owner].node->outputs.back();
    std::vector<Type> types;
    for (const Value* result : draft.results) types.push_back(result->type);
    types.push_back(Type::tensor(DType::kInt64, Shape{}));
    draft.node = &graph_.insert(place, draft.region, draft.inputs, std::move(types),
                                std::make_shared<Origin>(Origin{"GPU", text("region {}", number + 1)}));
  }

  Graph& graph_;
  Storage storage_;
  std::vector<Draft> drafts_;
  std::unordered_map<const Value*, std::pair<size_t, int>> computed_;  // The region and the slot of each.
};

}  // namespace

std::optional<int> Region::Step::slot_of(const Binding& binding) const {
  if (binding.kind == Role::kResult) return output;
  if (binding.kind == Role::kCache) return cache;
  return binding.is_input() ? std::optional(inputs[binding.input]) : std::nullopt;
}

void form_regions(Graph& graph, const Resources& resources) { RegionFormer(graph, resources).run(); }

}  // namespace redpoll::vulkan
