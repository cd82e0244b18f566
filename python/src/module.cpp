#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "arguments.hpp"
#include "base/folder_name.hpp"
#include "bindings.hpp"
#include "checkup/bind.hpp"
#include "comm/launcher.hpp"
#include "communicator.hpp"
#include "daemon_threads.hpp"
#include "interpreter.hpp"
#include "reading/bind.hpp"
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
    shelter_daemon_threads();
  }));

  module.attr("version") = RANKMETER_VERSION;
  module.def("find_launch", []() -> std::optional<std::tuple<std::string, int, int>> {
    const auto launch = detail::find_launch();
    if (!launch) return {};
    return std::tuple(launch->launcher, launch->rank, launch->size);
  });
  module.def("to_integer", &to_integer, nb::arg().none(), nb::arg());
  module.def(
      "resolve_folder",
      [](nb::handle dir) {
        std::filesystem::path path;
        if (!nb::try_cast(dir, path)) wrong_type("dir", "a path", dir);
        return nb::str(nb::cast(detail::resolve_folder(path.empty() ? "." : path)));
      },
      nb::arg().none());
  module.def("_start_thread", &start_thread);
  module.def("trust_torch", &trust_torch);
  module.def("skip_recomputation", &skip_recomputation);

  bind_progress(module);
  bind_results(module);
  bind_meter(module);
  bind_communicators(module);
  bind_logger(module);
  bind_per_meter_logging(module);
  bind_watch(module);
  bind_socket_tree(module);
  bind_summary_log(module);
  bind_reading(module);
  bind_checkup(module);
}
