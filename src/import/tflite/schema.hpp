// The reader that is generated from schema.fbs.
#pragma once

// Some C libraries have a limit of the same name as an operator.
#include <climits>
#undef ARG_MAX

#include "import/tflite/schema_generated.h"
