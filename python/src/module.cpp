#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"
#include "comm/launcher.hpp"
#include "interpreter.hpp"
#include "link_threads.hpp"
#include "recomputation.hpp"
#include "socket_tree.hpp"
#include "summary_log.hpp"
#include "values.hpp"

NB_MODULE(_core, module) {
  using namespace rankmeter;
  using namespace rankmeter::python;

  // What a hung sink or an abandoned all-reduce holds is left alive on purpose.
  nb::set_leak_warnings(false);
  // Handlers run last to first, so this one follows those of all loggers.
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    shut_interpreter();
    shelter_link_threads();
  }));

  module.attr("version") = RANKMETER_VERSION;
  module.def("find_launch", []() -> std::optional<std::tuple<std::string, int, int>> {
    const auto launch = detail::find_launch();
    if (!launch) return {};
    return std::tuple(launch->launcher, launch->rank, launch->size);
  });
  module.def("_start_thread", &start_thread);
  module.def("trust_torch", &trust_torch);
  module.def("skip_recomputation", &skip_recomputation);

  bind_progress(module);
  bind_results(module);
  bind_meter(module);
  bind_logger(module);
  bind_watch(module);
  bind_socket_tree(module);
  bind_summary_log(module);
}
