// The operands that each operation takes, in a short notation.
//
// A form is the inputs, "->" and the outputs, between spaces. Forms are joined by " | ". The list may end at each "[".
//
//   f h i b m     scalars: float32, float16, int32, bool, a model
//   F H I B       tensors: float32, float16, int32, bool
//   Q N S P       8 bits: unsigned, signed, symmetric, symmetric per channel
//   U Z           16 bits: unsigned, symmetric
//   X             any tensor
//   .             anything
//
// Other letters follow T, which is the same one of the operation's types wherever it appears:
//
//   =             T, with the scale and the zero point of the first T
//   W             weights: T, or P if T is quantized
//   C R A         T if it is a float, and otherwise I for a bias, U for boxes, Z for anchors
//   x             a float scalar: h if T is H, and otherwise f
//   v             a scalar for an element of T: f, h or i
//
// After a letter may come, in this order: a rank, or "<" and the highest rank; "?" if the operand can be left out;
// "*" and a count of such operands, or "+" for all that the others leave.
#pragma once

#include "nnapi/model.hpp"

namespace redpoll::nnapi {

/// Throws ModelError unless the operands fit one of the operation's forms, and pass its own check.
std::vector<Requirement> match_signature(const ModelDef& model, const OperationDef& operation);

}  // namespace redpoll::nnapi
