// The CPU time of whole runs, from making the logger to its closed files. The first round's files
// stay in `dir`, where benchmarks/native_parts.py reads them back.
#pragma once

#include "measuring.hpp"

namespace bench {

/// 100 host scalars at every step, beside a `PlainWriter`.
Samples time_scalars(int rounds, const Path& dir);
/// A new name at every step, for some steps and for ten times as many.
Samples time_new_names(int rounds, const Path& dir);

}  // namespace bench
