// Einsum as transposes, sums and matrix products, taking the operands from left to right.
#include <algorithm>
#include <cctype>

#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// The axes under an ellipsis get labels that are no letters, counted from its end so that they broadcast.
char ellipsis_label(int64_t from_end) { return static_cast<char>('0' + from_end); }

struct Term {
  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  const Dim& dim(char label) const { return value->dim(axis(label)); }

  Value* value;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

std::string expand_ellipsis(std::string labels, int64_t axes) {
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  validate(std::ranges::all_of(labels, [](unsigned char c) { return std::isalpha(c) != 0; }),
           "the equation is malformed");
  for (int64_t i = 0; dots != std::string::npos && i < axes; ++i) labels.insert(dots, 1, ellipsis_label(i));
  return labels;
}

Term ordered(Builder& b, const Term& term, const std::string& labels) {
  Permutation order;
  for (const char label : labels) order.push_back(term.axis(label));
  return {transpose(b, term.value, order), labels};
}

// A label that occurs twice takes a diagonal: every (n + 1)-th element of the two axes joined.
Term take_diagonals(Builder& b, Term term) {
  for (size_t second = term.labels.size(); second-- > 0;) {
    const char label = term.labels[second];
    const int first = term.axis(label);
    if (first == static_cast<int>(second)) continue;
    const Dim length = b.require_equal(term.value->dim(first), term.value->dim(static_cast<int>(second)),
                                       "the shape {} has no such diagonal", {term.value->shape()});
    Value* x = move_axis(b, term.value, static_cast<int>(second), first);
    Shape shape = x->shape();
    shape.erase(shape.begin() + first);
    const Shape result = shape;
    shape[first] = length * length;
    term.value = reshape(b, strided_slice(b, reshape(b, x, shape), {{first, 0, kInt64Max, length + 1}}), result);
    term.labels.erase(second, 1);
  }
  return term;
}

Term sum_all_but(Builder& b, const Term& term, std::string_view kept) {
  std::vector<int64_t> axes;
  std::string labels;
  for (const char label : term.labels) {
    if (has(kept, label)) {
      labels += label;
    } else {
      axes.push_back(term.axis(label));
    }
  }
  return {reduce(b, ReduceKind::kSum, term.value, axes, false), labels};
}

Term contract(Builder& b, Term x, Term y, const std::string& needed) {
  x = sum_all_but(b, x, needed + y.labels);
  y = sum_all_but(b, y, needed + x.labels);
  std::string batch;
  std::string rows;
  std::string depth;
  std::string columns;
  for (const char label : x.labels) (!has(y.labels, label) ? rows : (has(needed, label) ? batch : depth)) += label;
  std::ranges::copy_if(y.labels, std::back_inserter(columns), [&](char label) { return !has(x.labels, label); });

  const auto dims = [](const Term& term, const std::string& labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(term.dim(label));
    return shape;
  };
  const Shape summed = broadcast_shapes(b, dims(x, depth), dims(y, depth));
  const auto matrices = [&](const Term& term, const std::string& own) {
    Shape shape = dims(term, batch);
    shape.insert(shape.end(), {product(dims(term, own)), product(summed)});
    return reshape(b, broadcast_to(b, ordered(b, term, batch + own + depth).value, summed), shape);
  };
  Value* result = matmul(b, matrices(x, rows), transpose_matrices(b, matrices(y, columns)));
  Shape shape(result->shape().begin(), result->shape().end() - 2);
  for (const Shape& part : {dims(x, rows), dims(y, columns)}) shape.insert(shape.end(), part.begin(), part.end());
  return {reshape(b, result, shape), batch + rows + columns};
}

}  // namespace

Value* einsum(Builder& b, std::string_view equation, const Values& operands) {
  std::string compact(equation);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string left = compact.substr(0, arrow);
  validate(std::ranges::count(left, ',') + 1 == std::ssize(operands), "the equation is not for {} operands",
           operands.size());

  std::vector<Term> terms;
  int64_t ellipsis_axes = 0;
  size_t start = 0;
  for (Value* operand : operands) {
    const std::string labels = left.substr(start, left.find(',', start) - start);
    start += labels.size() + 1;
    const int64_t hidden = operand->rank() - std::ssize(expand_ellipsis(labels, 0));
    const Term term{operand, expand_ellipsis(labels, hidden)};
    validate(std::ssize(term.labels) == operand->rank(), "'{}' does not fit a tensor of rank {}", labels,
             operand->rank());
    ellipsis_axes = std::max(ellipsis_axes, hidden);
    terms.push_back(take_diagonals(b, term));
  }

  std::string result = arrow != std::string::npos ? compact.substr(arrow + 2) : "...";
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(left, label) == 1) result += label;
  }
  result = expand_ellipsis(result, ellipsis_axes);

  Term total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    count_work(16 * std::ssize(needed) + std::ssize(terms));
    total = contract(b, total, terms[i], needed);
  }
  total = sum_all_but(b, total, result);
  validate(std::ranges::is_permutation(total.labels, result),
           "the result's labels must each occur once, and in an operand");
  return ordered(b, total, result).value;
}

}  // namespace redpoll
