#include "ops/core/tree_ensemble.hpp"

#include <algorithm>
#include <cmath>

namespace redpoll {
namespace {

bool passes_test(const Forest& forest, const Forest::Node& node, double x) {
  using enum Forest::Test;
  if (node.nan_passes && std::isnan(x)) return true;
  switch (node.test) {
    case kLessEqual:
      return x <= node.threshold;
    case kLess:
      return x < node.threshold;
    case kGreaterEqual:
      return x >= node.threshold;
    case kGreater:
      return x > node.threshold;
    case kEqual:
      return x == node.threshold;
    case kNotEqual:
      return x != node.threshold;
    default:
      count_work(node.last - node.first);
      return std::count(forest.members.begin() + node.first, forest.members.begin() + node.last, x) > 0;
  }
}

bool is_index(int64_t index, size_t count) { return index >= 0 && index < static_cast<int64_t>(count); }

// Returns how many features the trees need.
int64_t validate_indices(const Forest& forest) {
  int64_t features = 0;
  for (const Forest::Node& node : forest.nodes) {
    const bool is_leaf = node.test == Forest::Test::kLeaf;
    validate(is_index(node.last, (is_leaf ? forest.votes.size() : forest.members.size()) + 1) && node.first >= 0 &&
                 node.first <= node.last,
             "a node's votes or members are out of range");
    if (is_leaf) continue;
    validate(is_index(node.if_passed, forest.nodes.size()) && is_index(node.if_failed, forest.nodes.size()),
             "a branch leads to no node");
    validate(node.feature >= 0, "a node tests the feature {}", node.feature);
    features = std::max(features, int64_t{node.feature} + 1);
  }
  for (const int root : forest.roots) validate(is_index(root, forest.nodes.size()), "a tree has no root");
  for (const Forest::Vote& vote : forest.votes) {
    validate(vote.target >= 0 && vote.target < forest.targets, "a leaf votes for target {} of {}", vote.target,
             forest.targets);
  }
  return features;
}

// Takes away nodes that nothing leads to. Only a cycle is left.
void validate_acyclic(const std::vector<Forest::Node>& nodes) {
  std::vector<int> arrivals(nodes.size());
  for (const Forest::Node& node : nodes) {
    if (node.test == Forest::Test::kLeaf) continue;
    for (const int child : {node.if_passed, node.if_failed}) ++arrivals[child];
  }
  std::vector<int> free;
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (arrivals[i] == 0) free.push_back(i);
  }
  for (size_t i = 0; i < free.size(); ++i) {
    const Forest::Node& node = nodes[free[i]];
    if (node.test == Forest::Test::kLeaf) continue;
    for (const int child : {node.if_passed, node.if_failed}) {
      if (--arrivals[child] == 0) free.push_back(child);
    }
  }
  validate(free.size() == nodes.size(), "a tree leads back into itself");
}

}  // namespace

Value* tree_ensemble(Builder& b, Value* x, Forest forest, ReduceKind combine) {
  validate((x->dtype() == DType::kFloat32 || x->dtype() == DType::kFloat64) && x->rank() == 2,
           "the features cannot be {}", to_string(x->type));
  validate(forest.targets > 0, "there cannot be {} targets", forest.targets);
  const int64_t features = validate_indices(forest);
  b.require(less_equal(features, x->dim(1)), "the trees test {} features, but a row has {}", {features, x->dim(1)});
  validate_acyclic(forest.nodes);
  if (x->dtype() == DType::kFloat32) {
    for (Forest::Node& node : forest.nodes) node.threshold = static_cast<float>(node.threshold);
    for (Forest::Vote& vote : forest.votes) vote.weight = static_cast<float>(vote.weight);
    for (double& member : forest.members) member = static_cast<float>(member);
  }
  const Shape shape{x->dim(0), forest.targets};
  return b.add(std::make_shared<TreeEnsemble>(std::move(forest), combine), {x}, x->dtype(), shape);
}

void TreeEnsemble::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  for (int64_t row = 0; row < in.shape[0]; ++row) {
    std::vector<bool> has_votes(forest.targets);
    for (int64_t target = 0; target < forest.targets; ++target) out.set(row * forest.targets + target, 0.0);
    for (const int root : forest.roots) {
      const Forest::Node* node = &forest.nodes[root];
      while (node->test != Forest::Test::kLeaf) {
        const bool passes = passes_test(forest, *node, in.get<double>(row * in.shape[1] + node->feature));
        node = &forest.nodes[passes ? node->if_passed : node->if_failed];
      }
      count_work(8);
      for (const auto& [target, weight] : std::span(forest.votes).subspan(node->first, node->last - node->first)) {
        const auto before = out.get<double>(row * forest.targets + target);
        const double extreme = combine == ReduceKind::kMin ? std::min(before, weight) : std::max(before, weight);
        out.set(row * forest.targets + target,
                combine == ReduceKind::kSum ? before + weight : (has_votes[target] ? extreme : weight));
        has_votes[target] = true;
      }
    }
  }
}

}  // namespace redpoll
