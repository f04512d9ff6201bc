// What the operators of ai.onnx.ml share.
#pragma once

#include "import/onnx/operation.hpp"

namespace redpoll::onnx {

/// The samples as rows of a matrix of `dtype`. A vector is one sample.
Value* feature_rows(Builder& b, Value* x, DType dtype = DType::kFloat32);

/// The constant vector that one of two attributes holds.
Value* strings_or_integers(Builder& b, const Operation& n, std::string_view strings, std::string_view integers);

/// A list of floats, as a matrix of `rows`.
Value* real_matrix(Builder& b, const Operation& n, std::string_view name, int64_t rows);

/// Numbered as in TreeEnsemble.
enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

PostTransform post_transform_of(const Operation& n);

/// On [rows, scores]. As in ONNX Runtime, a single score takes only kProbit.
Value* transform_scores(Builder& b, Value* scores, PostTransform transform);

/// The scores of two classes, from that of the second, which is a probability or else a margin.
Value* two_class_scores(Builder& b, Value* score, PostTransform transform, bool is_probability);

/// The label of each row's highest score. With a single score, the second label if that is above `threshold`.
Value* best_labels(Builder& b, Value* labels, Value* scores, double threshold = 0);

}  // namespace redpoll::onnx
