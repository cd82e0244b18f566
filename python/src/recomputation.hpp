// Activation checkpointing runs a forward pass twice, and only the first one's writes count.
#pragma once

#include "bindings.hpp"

namespace rankmeter::python {

/// torch's number for the backward pass that this thread runs, or -1. Null until torch is known.
inline int (*current_backward_pass)() = nullptr;

/// `is_on_stack` is that of rankmeter/_compiled/recomputation.py.
void skip_recomputation(nb::handle is_on_stack);
bool is_recomputation_on_stack();

inline bool is_in_backward_pass() {
  return current_backward_pass != nullptr && current_backward_pass() != -1;
}

/// Whether this thread is in a checkpoint's second pass. Needs the GIL.
inline bool is_recomputing() { return is_in_backward_pass() && is_recomputation_on_stack(); }

}  // namespace rankmeter::python
