// The kernel of tree ensembles gives the very bits of the plain evaluation.
#include <cmath>

#include "harness.hpp"
#include "ops/core/tree_ensemble.hpp"

namespace redpoll::test {
namespace {

class Trees : public Seeded {
 protected:
  double level() {
    const std::array<double, 10> levels{-INFINITY, -1, -0.0, 0, 0.1, 1, 1 + 0x1p-23, 3e38, INFINITY, NAN};
    return levels[any({0, 1, 2, 3, 4, 5, 6, 7, 8, 9})];
  }

  // Each branch leads to any earlier nodes, so paths differ in length and meet again.
  Forest forest_of(int64_t trees, int64_t targets) {
    Forest forest{.targets = targets};
    const auto earlier = [&] {
      return static_cast<int>(std::max<int64_t>(std::ssize(forest.nodes) - any({1, 2, 3, 7}), 0));
    };
    for (int64_t i = 0; i < 9 * trees; ++i) {
      Forest::Node node{static_cast<Forest::Test>(i == 0 ? 7 : any({0, 1, 2, 3, 4, 5, 6, 7, 7, 7})), any({0, 1}) == 1,
                        static_cast<int>(any({0, 1, 2})), earlier(), earlier()};
      node.threshold = level();
      const bool is_leaf = node.test == Forest::Test::kLeaf;
      node.last = node.first = static_cast<int>(is_leaf ? forest.votes.size() : forest.members.size());
      for (int64_t count = any({0, 1, 1, 4}); count > 0; --count, ++node.last) {
        if (is_leaf) forest.votes.push_back({static_cast<int>(any({0, targets - 1})), values_of(random({1}))[0]});
        if (!is_leaf) forest.members.push_back(level());
      }
      if (i % 9 == 8) forest.roots.push_back(static_cast<int>(i));
      forest.nodes.push_back(node);
    }
    return forest;
  }
};

TEST_F(Trees, MatchThePlainEvaluation) {
  for (const int64_t rows : {1, 3, 7, 8, 9, 31, 600}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const Forest forest = forest_of(any({1, 7, 8, 19}), any({1, 3}));
      std::vector<double> features(3 * rows);
      for (double& feature : features) feature = level();
      expect_matches_plain(
          [&](Builder& b, const Values& x) { return tree_ensemble(b, x[0], forest, ReduceKind::kSum); },
          {tensor_of(dtype, {rows, 3}, features)}, 0, {"TreeEnsemble"});
    }
  }
}

TEST_F(Trees, MayBeLeavesThatReadNoFeature) {
  const Forest forest{.nodes = {{.last = 1}}, .roots = {0, 0}, .votes = {{1, 0.25}}, .targets = 2};
  expect_matches_plain([&](Builder& b, const Values& x) { return tree_ensemble(b, x[0], forest, ReduceKind::kSum); },
                       {Tensor(DType::kFloat32, {9, 0})}, 0);
}

TEST_F(Trees, MayNotLeadBackIntoThemselves) {
  const Forest forest{.nodes = {{Forest::Test::kLess, false, 0, 1, 0}, {}}, .roots = {0}, .targets = 1};
  const auto run = [&] {
    evaluate([&](Builder& b, const Values& x) { return tree_ensemble(b, x[0], forest, ReduceKind::kSum); },
             {random({1, 1})});
  };
  EXPECT_TRUE(mentions(error_of<ModelError>(run), {"back into itself"}));
}

}  // namespace
}  // namespace redpoll::test
