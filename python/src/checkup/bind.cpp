#include "bind.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "../communicator.hpp"
#include "../interpreter.hpp"
#include "cuda/api/checkup.hpp"
#include "cuda/backend.hpp"
#include "runtime/access.hpp"
#include "runtime/runtime.hpp"

namespace rankmeter::python {
namespace {

/// The ranks behind a link, without a logger. One thread calls it.
class BoundPeers {
 public:
  BoundPeers(nb::handle link, double timeout)
      : limit_(Seconds(timeout)), peers_(to_communicator(link), limit_) {}

  /// Collective; waits, the timeout at most.
  std::vector<std::string> gather(const std::string& text) {
    std::vector<std::string> all;
    interruptibly([&] { all = peers_.gather(text); });
    return all;
  }

  void close() { peers_.release(); }

 private:
  detail::WaitLimit limit_;
  detail::Peers peers_;
};

/// A path, or a host's name, need not be UTF-8.
nb::object decoded(const std::string& text) {
  return nb::steal(PyUnicode_DecodeFSDefault(text.c_str()));
}

/// Opens it as a logger would, which runs every kernel on known values, and closes it again.
/// Returns its identity, or else why this build cannot run on it. Any other failure throws.
std::tuple<std::string, std::string> try_device(int index) {
  const WithoutGil released;
  const detail::DeviceBackend backend = detail::cuda_backend();
  try {
    backend.open(index);
  } catch (const detail::UnusableDevice& error) {
    return {"", error.what()};
  }
  return {backend.identify(index), ""};
}

void write_from_device(nb::handle native, const std::string& name,
                       const std::vector<double>& values, int device) {
  Logger& logger = logger_of(native);
  const WithoutGil released;
  detail::with_device_copy(device, values,
                           [&](const View& view) { logger.meter(name).write(view); });
}

}  // namespace

void bind_checkup(nb::module_& module) {
  nb::class_<BoundPeers>(module, "Peers", nb::is_final())
      .def(nb::init<nb::handle, double>())
      .def("gather", &BoundPeers::gather)
      .def("close", &BoundPeers::close);
  module.def("cuda_runtime_version", &detail::cuda_runtime_version);
  module.def("find_nccl", [] {
    const detail::NcclCopy nccl = detail::find_nccl();
    return std::tuple(decoded(nccl.path), nccl.version, nccl.obstacle);
  });
  module.def("try_device", &try_device);
  module.def("write_from_device", &write_from_device);
  module.def("nccl_obstacle", [](nb::handle native) {
    return decoded(detail::Access::share_runtime(logger_of(native))->nccl_obstacle);
  });
}

}  // namespace rankmeter::python
