#include "link_threads.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>

#include "base/process.hpp"
#include "interpreter.hpp"

namespace rankmeter::python {
namespace {

thread_local bool marked = false;
std::atomic<int> marked_threads = 0;
std::atomic<std::terminate_handler> earlier_handler = nullptr;

}  // namespace

void start_thread(nb::handle function) {
  detail::start_thread("rankmeter-link", [call = Callback(function)] {
    const InLinkCall sheltered;
    try {
      call();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): Python is exiting.
    }
  }).detach();
}

InLinkCall::InLinkCall() {
  marked = true;
  ++marked_threads;
}

InLinkCall::~InLinkCall() {
  marked = false;
  --marked_threads;
}

void shelter_link_threads() {
  if (marked_threads == 0) return;
  earlier_handler = std::set_terminate([] {
    while (marked) pause();
    if (const auto earlier = earlier_handler.load()) earlier();
    std::abort();
  });
}

}  // namespace rankmeter::python
