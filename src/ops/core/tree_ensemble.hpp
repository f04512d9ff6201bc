#pragma once

#include "ops/builder/builder.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

/// Decision trees, whose leaves vote for targets. Several nodes may lead to the same one.
struct Forest {
  enum class Test : std::uint8_t { kLessEqual, kLess, kGreaterEqual, kGreater, kEqual, kNotEqual, kMember, kLeaf };

  struct Node {
    Test test = Test::kLeaf;
    bool nan_passes = false;  ///< Whether NaN passes, whatever the test says of it.
    int feature = 0;
    int if_passed = 0;
    int if_failed = 0;
    int first = 0;  ///< This and the next delimit a leaf's votes, or the members of a set.
    int last = 0;
    double threshold = 0;
  };

  struct Vote {
    int target;
    double weight;
  };

  std::vector<Node> nodes;
  std::vector<int> roots;
  std::vector<Vote> votes;
  std::vector<double> members;
  int64_t targets = 0;
};

/// From [rows, features] to [rows, targets], in float32 or float64. A target without votes is 0.
///
/// Votes are added in that type and in the order of the trees, since ties between classes hang on the last bit.
struct TreeEnsemble final : Operator {
  TreeEnsemble(Forest trees, ReduceKind how) : forest(std::move(trees)), combine(how) {}
  std::string_view name() const override { return "TreeEnsemble"; }
  void evaluate(const Call& call) const override;

  Forest forest;
  ReduceKind combine;  ///< kSum, kMin or kMax.
};

/// Throws ModelError for an index that is out of range, and for a cycle. Numbers are rounded to the type of `x`.
Value* tree_ensemble(Builder& b, Value* x, Forest forest, ReduceKind combine);

}  // namespace redpoll
