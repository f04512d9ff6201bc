// Tree ensembles, without a branch that depends on the data.
//
// Features become unsigned keys in the order of the floats, so that every test is "key > bound" or a short search over
// such bounds. A node's two children are adjacent and a leaf leads to itself, so eight walks go side by side until all
// have ended: eight rows down one tree or, where rows are few, one row down eight trees.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "backends/cpu/creators.hpp"
#include "ops/core/tree_ensemble.hpp"

namespace redpoll::cpu {
namespace {

// Enough to hide the latency of a step's two loads, and few enough for x86's registers.
constexpr int kWalks = 8;

// Rows go through the trees in blocks, so that a tree is read once for many. Their keys stay in the first-level cache.
constexpr int64_t kBlockKeyBytes = 16 << 10;
constexpr int64_t kMaxBlockGroups = 32;

template <class Real>
class TreeKernel final : public Kernel {
 public:
  TreeKernel(const Forest& forest, const Context& context) : threads_(context.threads), memory_(context.memory) {
    Packer(forest, *this).run();
    memory_.grow(static_cast<int64_t>(steps_.size() * sizeof(Step) + votes_.size() * sizeof(Vote)));
  }

  Task prepare(const Call& call) const override {
    const int64_t rows = call.output().shape[0];
    const int64_t group_bytes = round_up(std::ssize(columns_) * kWalks * int64_t{sizeof(Key)}, kAlignment);
    const int threads = threads_.worthwhile(static_cast<double>(rows) * static_cast<double>(cycles_per_row()));
    const int64_t groups =
        std::clamp<int64_t>(std::min(kBlockKeyBytes / group_bytes, rows / kWalks / threads), 1, kMaxBlockGroups);
    const auto execute = [=, this, &call](std::byte* scratch) {
      const int64_t block = groups * kWalks;
      threads_.run(div_up(rows, block), threads, [&](int64_t task, int thread) {
        Key* keys = reinterpret_cast<Key*>(scratch + thread * groups * group_bytes);
        score_block(call, task * block, std::min(block, rows - task * block), keys);
      });
    };
    return {execute, threads * groups * group_bytes, "walks"};
  }

 private:
  using Key = std::conditional_t<sizeof(Real) == 4, std::uint32_t, uint64_t>;
  static constexpr Key kHighest = std::numeric_limits<Key>::max();
  static constexpr std::uint32_t kIsLeaf = 1U << 31;

  struct Step {
    Key bound;
    std::uint32_t column;  // Times kWalks.
    std::uint32_t next;    // For a key up to the bound. The step after it is for a higher key.
    std::uint32_t votes;   // Of a leaf: the first of them, with kIsLeaf.
  };

  struct Vote {
    Real weight;
    std::uint32_t target : 31;
    std::uint32_t is_last : 1;
  };

  // A feature, with the end of the order at which a NaN belongs.
  struct Column {
    int feature;
    Key nan;
  };

  class Packer;

  static Key key_of(Real x) {
    constexpr Key kSign = ~(kHighest >> 1);
    const auto bits = std::bit_cast<Key>(x + Real{0});  // The sum makes one zero of the two.
    return bits ^ ((Key{0} - (bits >> (8 * sizeof(Key) - 1))) | kSign);
  }

  int64_t cycles_per_row() const { return 16 * std::ssize(roots_) + 2 * std::ssize(columns_); }

  // Walk i reads the keys of lane i * kLaneStride.
  template <int kLaneStride>
  [[gnu::always_inline]] void walk(std::array<std::uint32_t, kWalks>& at, const Key* keys) const {
    const Step* steps = steps_.data();
    for (std::uint32_t ended = 0; ended == 0;) {
      ended = kIsLeaf;
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) {
        const Step& step = steps[at[i]];
        at[i] = step.next + ((keys + i * kLaneStride)[step.column] > step.bound ? 1 : 0);
        ended &= steps[at[i]].votes;
      }
    }
  }

  [[gnu::always_inline]] void add_votes(std::uint32_t leaf, Real* scores) const {
    for (const Vote* vote = &votes_[steps_[leaf].votes - kIsLeaf];; ++vote) {
      scores[vote->target] += vote->weight;
      if (vote->is_last) return;
    }
  }

  void score_block(const Call& call, int64_t first, int64_t rows, Key* keys) const {
    const int64_t features = call.input(0).shape[1];
    const int64_t targets = call.output().shape[1];
    const int64_t group_keys = std::ssize(columns_) * kWalks;
    const auto keys_of = [&](int64_t row) { return keys + row / kWalks * group_keys + row % kWalks; };
    for (int64_t row = 0; row < rows && features > 0; ++row) {
      const Real* in = call.input(0).as<Real>() + (first + row) * features;
      Key* key = keys_of(row);
      for (const auto& [feature, nan] : columns_) {
        *key = std::isnan(in[feature]) ? nan : key_of(in[feature]);
        key += kWalks;
      }
    }
    if (features == 0) std::fill_n(keys, div_up(rows, kWalks) * group_keys, Key{0});

    Real* scores = call.output().as<Real>() + first * targets;
    std::fill_n(scores, rows * targets, Real{0});
    const int64_t grouped = rows - rows % kWalks;
    std::array<std::uint32_t, kWalks> at;
    for (size_t tree = 0; tree < trees_ && grouped > 0; ++tree) {
      count_work(grouped * most_cycles_);
      for (int64_t row = 0; row < grouped; row += kWalks) {
        at.fill(roots_[tree]);
        walk<1>(at, keys_of(row));
#pragma GCC unroll 8
        for (int i = 0; i < kWalks; ++i) add_votes(at[i], scores + (row + i) * targets);
      }
    }
    for (int64_t row = grouped; row < rows; ++row) {
      for (size_t tree = 0; tree < trees_; tree += kWalks) {
        count_work(kWalks * most_cycles_);
        std::copy_n(&roots_[tree], kWalks, at.begin());
        walk<0>(at, keys_of(row));
#pragma GCC unroll 8
        for (int i = 0; i < kWalks; ++i) add_votes(at[i], scores + row * targets);
      }
    }
  }

  Threads threads_;
  Reservation memory_;
  std::vector<Step> steps_;
  std::vector<Vote> votes_;
  std::vector<Column> columns_;
  std::vector<std::uint32_t> roots_;  // Padded to a multiple of kWalks, with a leaf that votes 0.
  size_t trees_ = 0;
  int64_t most_cycles_ = 0;  // A rough bound on one walk.
};

template <class Real>
class TreeKernel<Real>::Packer {
 public:
  Packer(const Forest& forest, TreeKernel& kernel) : forest_(forest), kernel_(kernel) {}

  void run() && {
    kernel_.votes_.push_back({0, 0, 1});
    kernel_.steps_.resize(forest_.roots.size() + 1);
    for (const Forest::Node& node : forest_.nodes)
      entries_.push_back(node.test == Forest::Test::kLeaf ? leaf_of(node) : search_of(node));
    if (kernel_.steps_.size() >= kIsLeaf || kernel_.votes_.size() >= kIsLeaf)
      fail<LimitError>("the trees are too large");
    if (kernel_.columns_.empty()) kernel_.columns_.push_back({0, 0});  // Leaves read column 0.

    kernel_.trees_ = forest_.roots.size();
    const auto padding = static_cast<std::uint32_t>(kernel_.trees_);
    for (std::uint32_t i = 0; i < padding; ++i) links_.emplace_back(kernel_.roots_.emplace_back(i), forest_.roots[i]);
    kernel_.roots_.resize(round_up(int64_t{padding}, kWalks), padding);
    kernel_.steps_[padding] = {kHighest, 0, padding, kIsLeaf};
    for (const auto& [place, node] : links_) {
      Step& step = kernel_.steps_[place] = entries_[node];
      if (step.votes != 0) step.next = place;
    }
    kernel_.most_cycles_ = 32 + std::ssize(kernel_.steps_) / 1024;
  }

 private:
  Step leaf_of(const Forest::Node& node) {
    const auto first = static_cast<std::uint32_t>(kernel_.votes_.size());
    for (int i = node.first; i < node.last; ++i) {
      const auto& [target, weight] = forest_.votes[i];
      if (weight != 0) kernel_.votes_.push_back({static_cast<Real>(weight), static_cast<std::uint32_t>(target), 0});
    }
    kernel_.votes_.back().is_last = 1;
    return {kHighest, 0, 0, kIsLeaf | (kernel_.votes_.size() > first ? first : 0)};
  }

  // Fills `bounds_` with the keys after which the test's outcome flips, and returns the outcome for the lowest key.
  bool find_bounds(const Forest::Node& node) {
    using enum Forest::Test;
    bounds_.clear();
    const std::span<const double> numbers = node.test == kMember
                                                ? std::span(forest_.members).subspan(node.first, node.last - node.first)
                                                : std::span(&node.threshold, 1);
    for (const double number : numbers) {
      if (!std::isnan(number)) bounds_.push_back(key_of(static_cast<Real>(number)));
    }
    std::ranges::sort(bounds_);
    bounds_.erase(std::unique(bounds_.begin(), bounds_.end()), bounds_.end());
    if (bounds_.empty()) {
      bounds_.push_back(kHighest - 1);  // No number is above it.
      return node.test == kNotEqual;
    }
    if (node.test == kLess || node.test == kGreaterEqual) --bounds_[0];
    if (node.test == kEqual || node.test == kNotEqual || node.test == kMember) {
      for (size_t i = 0, count = bounds_.size(); i < count; ++i) bounds_.push_back(bounds_[i] - 1);
      std::ranges::sort(bounds_);
    }
    return node.test == kLessEqual || node.test == kLess || node.test == kNotEqual;
  }

  Step search_of(const Forest::Node& node) {
    bool lowest_passes = find_bounds(node);
    const bool nan_passes = node.nan_passes || node.test == Forest::Test::kNotEqual;
    if (nan_passes != lowest_passes && bounds_.size() % 2 == 0) {
      bounds_.insert(bounds_.begin(), 0);  // Neither end has NaN's outcome, so it gets a range of its own.
      lowest_passes = nan_passes;
    }
    const Column column{node.feature, nan_passes == lowest_passes ? 0 : kHighest};
    const auto [entry, is_new] =
        columns_.try_emplace(2 * int64_t{column.feature} + (column.nan == 0 ? 0 : 1), std::ssize(columns_));
    if (is_new) kernel_.columns_.push_back(column);
    const std::array outcomes{lowest_passes ? node.if_passed : node.if_failed,
                              lowest_passes ? node.if_failed : node.if_passed};
    return bisect(0, bounds_.size(), static_cast<std::uint32_t>(entry->second * kWalks), outcomes);
  }

  Step bisect(size_t first, size_t last, std::uint32_t column, const std::array<int, 2>& outcomes) {
    count_work(32);
    const size_t middle = (first + last) / 2;
    const auto next = static_cast<std::uint32_t>(kernel_.steps_.size());
    kernel_.steps_.resize(next + 2);
    const auto fill = [&](std::uint32_t place, size_t begin, size_t end) {
      if (begin == end) return links_.push_back({place, outcomes[begin % 2]});
      const Step inner = bisect(begin, end, column, outcomes);
      kernel_.steps_[place] = inner;
    };
    fill(next, first, middle);
    fill(next + 1, middle + 1, last);
    return {bounds_[middle], column, next, 0};
  }

  const Forest& forest_;
  TreeKernel& kernel_;
  std::vector<Step> entries_;                         // The first step of each node.
  std::vector<std::pair<std::uint32_t, int>> links_;  // The places that get a copy of a node's first step.
  std::unordered_map<int64_t, int64_t> columns_;
  std::vector<Key> bounds_;
};

}  // namespace

std::unique_ptr<Kernel> create_trees(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  const TreeEnsemble& op = *node.as<TreeEnsemble>();
  if (op.combine != ReduceKind::kSum) return nullptr;
  if (is_float32(node.output())) return std::make_unique<TreeKernel<float>>(op.forest, context);
  return std::make_unique<TreeKernel<double>>(op.forest, context);
}

}  // namespace redpoll::cpu
