// Finding what a file sets and Redpoll would not heed. Writers leave out a field that has its default value, so a field
// that is there matters. All of this goes by the schema, and takes a file that has been verified.
#pragma once

#include "import/mnn/schema_generated.h"

namespace redpoll::mnn {

/// These throw UnsupportedError for a field, or a value of an enumeration, that the schema lacks. A net's operators are
/// left to the second, so that only those that are needed count.
void refuse_unknown_fields(const fb::Net& net);
void refuse_unknown_fields(const fb::Op& op);

/// For an operator whose reader has not looked at its options: throws UnsupportedError if they say anything.
void refuse_options(const fb::Op& op);

}  // namespace redpoll::mnn
