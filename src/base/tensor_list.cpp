// An AVL tree with the items in its leaves, ordered by position.
#include "base/tensor_list.hpp"

#include <algorithm>
#include <optional>

#include "base/function_ref.hpp"
#include "base/memory.hpp"
#include "base/watch.hpp"

namespace redpoll {

struct TensorList::Node {
  Tree left;
  Tree right;
  std::optional<Tensor> item;  // Of a leaf.
  int64_t size = 1;
  int height = 0;
  bool owns_elements = true;
};

namespace {

using Tree = TensorList::Tree;

constexpr int64_t kCyclesPerListNode = 128;

Tree leaf_of(Tensor item) {
  const bool owns = MemoryBudget::owns_elements(item);
  return std::make_shared<TensorList::Node>(TensorList::Node{.item = std::move(item), .owns_elements = owns});
}

Tree parent_of(const Tree& left, const Tree& right) {
  count_work(kCyclesPerListNode);
  return std::make_shared<TensorList::Node>(TensorList::Node{left, right, std::nullopt, left->size + right->size,
                                                             std::max(left->height, right->height) + 1,
                                                             left->owns_elements && right->owns_elements});
}

// The heights may differ by up to two, and either may be null.
Tree balanced(const Tree& left, const Tree& right) {
  if (!left || !right) return left ? left : right;
  if (left->height > right->height + 1) {
    const Tree& inner = left->right;
    if (left->left->height >= inner->height) return parent_of(left->left, parent_of(inner, right));
    return parent_of(parent_of(left->left, inner->left), parent_of(inner->right, right));
  }
  if (right->height > left->height + 1) {
    const Tree& inner = right->left;
    if (right->right->height >= inner->height) return parent_of(parent_of(left, inner), right->right);
    return parent_of(parent_of(left, inner->left), parent_of(inner->right, right->right));
  }
  return parent_of(left, right);
}

// The tree in which the leaf at `position` has become what `edit` makes of it: null, a leaf, or a pair of them.
Tree edited(const Tree& tree, int64_t position, FunctionRef<Tree(const Tree&)> edit) {
  if (tree->item) return edit(tree);
  const int64_t before = tree->left->size;
  return position < before ? balanced(edited(tree->left, position, edit), tree->right)
                           : balanced(tree->left, edited(tree->right, position - before, edit));
}

Tree tree_of(std::span<Tensor> items) {
  if (items.size() <= 1) return items.empty() ? nullptr : leaf_of(std::move(items[0]));
  return parent_of(tree_of(items.first(items.size() / 2)), tree_of(items.subspan(items.size() / 2)));
}

void list_items(const TensorList::Node& node, std::vector<Tensor>& items) {
  if (node.item) return items.push_back(*node.item);
  count_work(kCyclesPerListNode);
  list_items(*node.left, items);
  list_items(*node.right, items);
}

}  // namespace

TensorList::TensorList(std::vector<Tensor> items) : root_(tree_of(items)) {}

int64_t TensorList::size() const { return root_ ? root_->size : 0; }

bool TensorList::owns_elements() const { return !root_ || root_->owns_elements; }

const Tensor& TensorList::operator[](int64_t position) const {
  const Node* node = root_.get();
  while (!node->item) {
    const bool is_left = position < node->left->size;
    if (!is_left) position -= node->left->size;
    node = (is_left ? node->left : node->right).get();
  }
  return *node->item;
}

const std::vector<Tensor>& TensorList::items() const {
  const std::vector<Tensor>* known = items_.load();
  if (known != nullptr) return *known;
  auto listed = std::make_unique<std::vector<Tensor>>();
  listed->reserve(size());
  if (root_) list_items(*root_, *listed);
  return items_.compare_exchange_strong(known, listed.get()) ? *listed.release() : *known;
}

Data TensorList::with(int64_t position, Tensor item) const {
  const Tree added = leaf_of(std::move(item));
  if (!root_) return sequence_of(added);
  const bool is_last = position == size();
  return sequence_of(edited(root_, is_last ? position - 1 : position, [&](const Tree& neighbour) {
    return is_last ? parent_of(neighbour, added) : parent_of(added, neighbour);
  }));
}

Data TensorList::without(int64_t position) const {
  return sequence_of(edited(root_, position, [](const Tree&) { return Tree(); }));
}

Data TensorList::replacing(int64_t position, Tensor item) const {
  return sequence_of(edited(root_, position, [&](const Tree&) { return leaf_of(std::move(item)); }));
}

Data TensorList::sequence_of(Tree root) {
  Data data;
  data.content_ = std::make_shared<const TensorList>(std::move(root));
  return data;
}

}  // namespace redpoll
