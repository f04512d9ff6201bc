// Tree ensembles. The two older operators name each node by its tree and a number; TreeEnsemble uses positions.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/allowance.hpp"
#include "import/onnx/ml/shared.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/tree_ensemble.hpp"

namespace redpoll::onnx {
namespace {

using Test = Forest::Test;

// Numbered as in TreeEnsemble.
enum class Aggregate { kAverage, kSum, kMin, kMax };

int as_index(int64_t number) {
  validate(number >= 0 && number < INT32_MAX, "a tree holds the index {}", number);
  return static_cast<int>(number);
}

std::vector<double> tensor_numbers(const Operation& n, const std::string& name) {
  return n.has(name) ? TensorRef(n.tensor(name)).to_vector<double>() : std::vector<double>();
}

std::vector<double> reals_or_tensor(const Operation& n, const std::string& name) {
  const std::vector<float> reals = n.reals(name);
  return reals.empty() ? tensor_numbers(n, name + "_as_tensor") : std::vector<double>(reals.begin(), reals.end());
}

std::vector<int64_t> parallel_list(const Operation& n, const std::string& name, size_t count) {
  std::vector<int64_t> list = n.integers(name);
  validate(list.size() == count, "'{}' has {} entries, but needs {}", name, list.size(), count);
  return list;
}

// All but the tests and the branches.
std::vector<Forest::Node> read_nodes(const Operation& n, const std::vector<double>& thresholds) {
  count_structure<Forest::Node>(thresholds.size());
  const std::vector<int64_t> features = parallel_list(n, "nodes_featureids", thresholds.size());
  const std::vector<int64_t> nan_passes = n.integers("nodes_missing_value_tracks_true");
  std::vector<Forest::Node> nodes(thresholds.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes[i].nan_passes = i < nan_passes.size() && nan_passes[i] != 0;
    nodes[i].feature = static_cast<int>(std::clamp<int64_t>(features[i], -1, INT32_MAX));  // A leaf's means nothing.
    nodes[i].threshold = thresholds[i];
  }
  return nodes;
}

Test test_named(std::string_view name) {
  static constexpr std::array<std::string_view, 8> kNames{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                                          "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  const auto test = static_cast<Test>(std::ranges::find(kNames, name) - kNames.begin());
  if (test > Test::kLeaf || test == Test::kMember) fail<UnsupportedError>("the node mode '{}'", printable(name));
  return test;
}

/// Finds nodes by their tree and their number.
class NodeNames {
 public:
  NodeNames(const Operation& n, size_t count) : trees(parallel_list(n, "nodes_treeids", count)) {
    const std::vector<int64_t> numbers = parallel_list(n, "nodes_nodeids", count);
    for (size_t i = 0; i < count; ++i) sorted_.push_back({{trees[i], numbers[i]}, as_index(static_cast<int64_t>(i))});
    if (!std::ranges::is_sorted(sorted_)) std::ranges::sort(sorted_);
    validate(std::ranges::adjacent_find(sorted_, {}, &Entry::first) == sorted_.end(),
             "two nodes of a tree have one number");
  }

  int find(int64_t tree, int64_t number) const {
    const auto found = std::ranges::lower_bound(sorted_, std::pair(tree, number), {}, &Entry::first);
    validate(found != sorted_.end() && found->first == std::pair(tree, number), "tree {} has no node {}", tree, number);
    return found->second;
  }

  const std::vector<int64_t> trees;

 private:
  using Entry = std::pair<std::pair<int64_t, int64_t>, int>;

  std::vector<Entry> sorted_;
};

// `prefix` is "class" or "target". A vote for a node that is no leaf is ignored, as in ONNX Runtime.
void read_votes(const Operation& n, const std::string& prefix, const NodeNames& names, Forest& forest) {
  const std::vector<double> weights = reals_or_tensor(n, prefix + "_weights");
  const std::vector<int64_t> trees = parallel_list(n, prefix + "_treeids", weights.size());
  const std::vector<int64_t> numbers = parallel_list(n, prefix + "_nodeids", weights.size());
  const std::vector<int64_t> targets = parallel_list(n, prefix + "_ids", weights.size());
  count_structure<Forest::Vote>(as_index(std::ssize(weights)));
  std::vector<Forest::Node*> voters;
  for (size_t i = 0; i < weights.size(); ++i) {
    Forest::Node& node = forest.nodes[names.find(trees[i], numbers[i])];
    voters.push_back(node.test == Test::kLeaf ? &node : nullptr);
    if (voters.back() != nullptr) ++node.last;
  }
  int count = 0;
  for (Forest::Node& node : forest.nodes) {
    if (node.test != Test::kLeaf) continue;
    node.first = count;
    count += std::exchange(node.last, node.first);
  }
  forest.votes.resize(count);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (voters[i] != nullptr) forest.votes[voters[i]->last++] = {as_index(targets[i]), weights[i]};
  }
}

// A tree's root is the first of its nodes.
Forest read_named_forest(const Operation& n, const std::string& prefix, int64_t targets) {
  Forest forest{.nodes = read_nodes(n, reals_or_tensor(n, "nodes_values")), .targets = targets};
  const size_t count = forest.nodes.size();
  const NodeNames names(n, count);
  const std::vector<int64_t> if_passed = parallel_list(n, "nodes_truenodeids", count);
  const std::vector<int64_t> if_failed = parallel_list(n, "nodes_falsenodeids", count);
  const std::vector<std::string> modes = n.texts("nodes_modes");
  validate(modes.size() == count, "'nodes_modes' has {} entries, but needs {}", modes.size(), count);
  std::set<int64_t> seen;
  for (int i = 0; Forest::Node & node : forest.nodes) {
    if (seen.insert(names.trees[i]).second) forest.roots.push_back(i);
    node.test = test_named(modes[i]);
    if (node.test != Test::kLeaf) {
      node.if_passed = names.find(names.trees[i], if_passed[i]);
      node.if_failed = names.find(names.trees[i], if_failed[i]);
    }
    ++i;
  }
  read_votes(n, prefix, names, forest);
  return forest;
}

// The leaves follow the other nodes.
Forest read_placed_forest(const Operation& n) {
  Forest forest{.nodes = read_nodes(n, tensor_numbers(n, "nodes_splits")),
                .members = tensor_numbers(n, "membership_values")};
  const size_t count = forest.nodes.size();
  const auto branches = [&](const std::string& side) {
    std::vector<int64_t> places = parallel_list(n, "nodes_" + side + "nodeids", count);
    const std::vector<int64_t> is_leaf = parallel_list(n, "nodes_" + side + "leafs", count);
    for (size_t i = 0; i < count; ++i) {
      validate(is_leaf[i] != 0 || places[i] < std::ssize(places), "a branch leads to no node");
      places[i] = as_index(as_index(places[i]) + (is_leaf[i] != 0 ? std::ssize(places) : 0));
    }
    return places;
  };
  const std::vector<int64_t> if_passed = branches("true");
  const std::vector<int64_t> if_failed = branches("false");
  const std::vector<int64_t> modes = TensorRef(n.tensor("nodes_modes")).to_vector<int64_t>();
  validate(modes.size() == count, "'nodes_modes' has {} entries, but needs {}", modes.size(), count);
  auto member = forest.members.begin();
  for (size_t i = 0; Forest::Node & node : forest.nodes) {
    if (modes[i] < 0 || modes[i] >= static_cast<int>(Test::kLeaf)) fail<UnsupportedError>("the node mode {}", modes[i]);
    node.test = static_cast<Test>(modes[i]);
    node.if_passed = as_index(if_passed[i]);
    node.if_failed = as_index(if_failed[i++]);
    if (node.test != Test::kMember) continue;
    validate(member != forest.members.end(), "'membership_values' has too few sets");
    node.first = as_index(member - forest.members.begin());
    member = std::find_if(member, forest.members.end(), [](double value) { return std::isnan(value); });
    node.last = as_index(member - forest.members.begin());
    if (member != forest.members.end()) ++member;
  }
  const std::vector<double> weights = tensor_numbers(n, "leaf_weights");
  const std::vector<int64_t> targets = parallel_list(n, "leaf_targetids", weights.size());
  for (int i = 0; i < as_index(std::ssize(weights)); ++i) {
    forest.nodes.push_back({.first = i, .last = i + 1});
    forest.votes.push_back({as_index(targets[i]), weights[i]});
  }
  for (const int64_t root : n.integers("tree_roots")) forest.roots.push_back(as_index(root));
  forest.targets = n.integer("n_targets");
  return forest;
}

// In float64 if the features are, and otherwise in float32.
Value* forest_scores(Builder& b, const Operation& n, Forest forest, Aggregate how,
                     const std::vector<double>& bases = {}) {
  Value* x = feature_rows(b, n[0], n[0]->dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
  const auto trees = static_cast<double>(forest.roots.size());
  validate(bases.empty() || std::ssize(bases) == forest.targets, "there are {} base values for {} targets",
           bases.size(), forest.targets);
  const ReduceKind extreme = how == Aggregate::kMin ? ReduceKind::kMin : ReduceKind::kMax;
  Value* scores = tree_ensemble(b, x, std::move(forest), how <= Aggregate::kSum ? ReduceKind::kSum : extreme);
  if (how == Aggregate::kAverage) scores = div(b, scores, trees);
  if (bases.empty()) return scores;
  return add(b, scores, cast(b, b.constant(b.memory().copy(Tensor::view(bases, {std::ssize(bases)}))), x->dtype()));
}

Values lower_tree_ensemble(Builder& b, const Operation& n) {
  const int64_t how = n.integer("aggregate_function", 1);
  const int64_t transform = n.integer("post_transform", 0);
  if (how < 0 || how > static_cast<int>(Aggregate::kMax)) fail<UnsupportedError>("aggregate_function {}", how);
  if (transform < 0 || transform > static_cast<int>(PostTransform::kProbit))
    fail<UnsupportedError>("post_transform {}", transform);
  Value* scores = forest_scores(b, n, read_placed_forest(n), static_cast<Aggregate>(how));
  return {cast(b, transform_scores(b, scores, static_cast<PostTransform>(transform)), n[0]->dtype())};
}

Values lower_tree_regressor(Builder& b, const Operation& n) {
  using enum Aggregate;
  const auto how =
      n.choice<Aggregate>("aggregate_function", {{"SUM", kSum}, {"AVERAGE", kAverage}, {"MIN", kMin}, {"MAX", kMax}});
  Value* scores = forest_scores(b, n, read_named_forest(n, "target", n.integer("n_targets")), how,
                                reals_or_tensor(n, "base_values"));
  return {cast(b, transform_scores(b, scores, post_transform_of(n)), DType::kFloat32)};
}

// Of two classes, exporters give votes only to the first, and mean the second's score. It is a probability if no vote
// is negative, and otherwise a margin.
Values lower_tree_classifier(Builder& b, const Operation& n) {
  Value* labels = strings_or_integers(b, n, "classlabels_strings", "classlabels_int64s");
  Forest forest = read_named_forest(n, "class", labels->dim(0).constant());
  std::vector<double> bases = reals_or_tensor(n, "base_values");
  const PostTransform transform = post_transform_of(n);
  const auto all_votes = [&](const auto& test) { return std::ranges::all_of(forest.votes, test); };
  const bool has_one_score =
      forest.targets == 2 && all_votes([](const Forest::Vote& vote) { return vote.target == 0; });
  const bool is_probability = all_votes([](const Forest::Vote& vote) { return vote.weight >= 0; });
  if (has_one_score) forest.targets = 1;
  if (!bases.empty() && (has_one_score || std::ssize(bases) < forest.targets)) bases.resize(forest.targets);
  Value* scores = forest_scores(b, n, std::move(forest), Aggregate::kSum, bases);
  const bool has_midpoint = is_probability && transform != PostTransform::kLogistic;
  Value* shown =
      has_one_score ? two_class_scores(b, scores, transform, is_probability) : transform_scores(b, scores, transform);
  return {best_labels(b, labels, scores, has_midpoint ? 0.5 : 0), cast(b, shown, DType::kFloat32)};
}

// The hit rates are only hints.
constexpr OperatorEntry kTreeTable[] = {
    {"ai.onnx.ml.TreeEnsemble", lower_tree_ensemble,
     "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs nodes_falsenodeids "
     "nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
     "nodes_truenodeids post_transform tree_roots"},
    {"ai.onnx.ml.TreeEnsembleClassifier", lower_tree_classifier,
     "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
     "classlabels_int64s classlabels_strings nodes_falsenodeids nodes_featureids nodes_hitrates "
     "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids "
     "nodes_truenodeids nodes_values nodes_values_as_tensor post_transform"},
    {"ai.onnx.ml.TreeEnsembleRegressor", lower_tree_regressor,
     "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids nodes_featureids "
     "nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids "
     "nodes_truenodeids nodes_values nodes_values_as_tensor post_transform target_ids target_nodeids target_treeids "
     "target_weights target_weights_as_tensor"},
};

}  // namespace

OperatorTable ml_tree_operators() { return kTreeTable; }

}  // namespace redpoll::onnx
