#include "summaries/summary_log.hpp"

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "base/folder_name.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "comm/launcher.hpp"
#include "kernels/cpu/kernels.hpp"
#include "summaries/images.hpp"

namespace rankmeter::detail {
namespace {

constexpr Seconds timeout{300};
constexpr Seconds flush_grace{5};
// What an automatic close gives a device; and a disk, which must outlast that.
constexpr Seconds device_grace{10};
constexpr Seconds disk_grace{15};

std::size_t bytes_of(double /*number*/) { return 0; }
std::size_t bytes_of(const Image& image) { return image.pixels.size(); }
std::size_t bytes_of(const Binned& binned) {
  return 2 * sizeof(double) * binned.histogram.edges.capacity();
}

double only_element(const View& view) { return load(view.data, view.dtype, 0); }

std::int64_t to_step(double number) {
  if (std::abs(number) < 0x1p63) return static_cast<std::int64_t>(number);
  throw std::runtime_error(fmt::format("its step is {}", number));
}

template <typename Result>
Entry::Arrival arrival_of(const std::shared_ptr<Result>& result) {
  return [result](std::chrono::nanoseconds slice) { return result->wait(slice); };
}

/// Collective. Null on other ranks than the primary. If that fails, all of them throw.
std::unique_ptr<RunFiles> open_files(const RunFiles::Place& place, Peers& peers,
                                     const std::shared_ptr<Diagnostics>& diagnostics) {
  std::unique_ptr<RunFiles> files;
  std::string failure;
  try {
    if (peers.rank() == 0) files = std::make_unique<RunFiles>(place, diagnostics);
  } catch (const std::system_error& error) {
    failure = fmt::format("cannot write to the folder {}: {}", printable(place.dir.string()),
                          error.code().message());
  }
  failure = peers.first(failure);
  if (!failure.empty()) throw std::runtime_error(failure);
  return files;
}

}  // namespace

std::shared_ptr<SummaryLog> SummaryLog::open(Setup setup) try {
  setup.place.dir = resolve_folder(setup.place.dir);
  const std::shared_ptr<Communicator> communicator = std::move(setup.communicator);
  const WaitLimit limit(timeout);
  Peers peers(communicator, limit);
  const bool is_group = peers.size() > 1;
  if (is_group && !communicator->allows_threads()) {
    throw std::invalid_argument("a SummaryWriter's group needs MPI_THREAD_MULTIPLE");
  }
  const Launch launch = find_launch().value_or(Launch());
  const int rank = is_group ? peers.rank() : launch.rank;
  if (!is_group && launch.size > 1) setup.place.company = Job::Company::expected;
  const auto diagnostics =
      std::make_shared<Diagnostics>(std::bind_front(print_warning, std::to_string(rank)));
  std::unique_ptr<RunFiles> files = open_files(setup.place, peers, diagnostics);
  std::shared_ptr<Averager> averager;
  if (is_group) {
    averager = std::make_shared<Averager>(communicator, peers.gather(host_name()), setup.patience,
                                          diagnostics);
  }
  // A forked child has none of the threads, and must not touch the parent's files or device.
  const auto drop = [made_at = watch_forks()](SummaryLog* log) {
    if (forks != made_at) return;
    log->leave();
    delete log;
  };
  std::shared_ptr<SummaryLog> log(
      new SummaryLog(std::move(setup), diagnostics, rank, std::move(files), averager), drop);
  const auto leave = [weak = std::weak_ptr(log)] {
    if (const auto alive = weak.lock()) alive->leave();
  };
  at_exit(log, leave);
  if (is_group) {
    communicator->on_shutdown(leave);
    averager->start();
  }
  return log;
} catch (const TransportError& error) {
  throw std::runtime_error(fmt::format(
      "cannot start the SummaryWriter: {}. Every rank of its group must make it, at the same point",
      error.what()));
}

SummaryLog::SummaryLog(Setup setup, const std::shared_ptr<Diagnostics>& diagnostics, int rank,
                       std::unique_ptr<RunFiles> files, std::shared_ptr<Averager> averager)
    : is_primary_(files != nullptr),
      diagnostics_(diagnostics),
      averager_(std::move(averager)),
      output_(std::make_shared<SummaryOutput>(std::move(files), averager_, rank)),
      devices_(std::move(setup.devices), diagnostics),
      queue_([output = output_] { output->flush(); }, diagnostics, setup.limits) {
  if (setup.opens_device) devices_.open_current();
}

template <typename Write>
void SummaryLog::push(const When& when, std::size_t bytes, Entry::Arrival arrived, Write write) {
  Entry entry{.bytes = bytes};
  if (when.device_step == nullptr) {
    entry.write = [write = std::move(write), step = when.step]() mutable { write(step); };
    entry.arrived = std::move(arrived);
  } else {
    const std::shared_ptr<HostCopy> step = devices_.copy(*when.device_step);
    entry.write = [write = std::move(write), step]() mutable {
      write(to_step(only_element(step->take())));
    };
    entry.arrived = [arrived = std::move(arrived), step](std::chrono::nanoseconds slice) {
      return step->wait(slice) && (!arrived || arrived(slice));
    };
  }
  if (ended_ || !queue_.push(std::move(entry))) {
    throw std::invalid_argument("this SummaryWriter has been closed");
  }
}

template <typename Convert, typename Write>
void SummaryLog::push_converted(const When& when, const View& view, Convert convert, Write write) {
  if (view.on_device) {
    const std::shared_ptr<HostCopy> copy = devices_.copy(view);
    return push(when, copy->bytes(), arrival_of(copy),
                [copy, convert = std::move(convert), write = std::move(write)](
                    std::int64_t step) mutable { write(convert(copy->take()), step); });
  }
  auto converted = convert(view);
  const std::size_t bytes = bytes_of(converted);
  push(when, bytes, {},
       [converted = std::move(converted), write = std::move(write)](std::int64_t step) mutable {
         write(std::move(converted), step);
       });
}

void SummaryLog::add_scalar(ScalarPoint point, const Value& value, const When& when) {
  const View* view = value.view();
  if (view != nullptr && view->size() != 1) {
    throw std::invalid_argument(fmt::format("scalar {} was given {} elements; give one",
                                            printable(point.tag), view->size()));
  }
  point.time = when.time;
  auto write = [output = output_.get(), point = std::move(point)](double number,
                                                                  std::int64_t step) mutable {
    point.value = number;
    point.step = step;
    output->write(point);
  };
  if (view != nullptr) return push_converted(when, *view, only_element, std::move(write));
  if (const double* number = value.number()) {
    push(when, 0, {}, std::bind_front(std::move(write), *number));
  }
}

void SummaryLog::add_histogram(std::string_view tag, const View& values, Binning binning,
                               const When& when) {
  if (values.size() == 0) {
    throw std::invalid_argument(fmt::format("histogram {} has no elements", printable(tag)));
  }
  if (!is_primary_) return;
  const auto write = [output = output_.get(), name = std::string(tag), time = when.time](
                         Binned binned, std::int64_t step) {
    binned.histogram.name = name;
    binned.histogram.step = step;
    binned.histogram.time = time;
    output->write(binned);
  };
  const bool counts_on_device = values.on_device && !binning.rule;
  const std::vector<double> edges = binning.edges_for_kernels();
  const auto convert = [binning = std::move(binning)](const auto& source) {
    return to_binned(source, binning);
  };
  if (!counts_on_device) return push_converted(when, values, convert, write);
  const std::shared_ptr<Pending<Bins>> bins = devices_.histogram(values, edges);
  push(when, 3 * sizeof(double) * std::max<std::size_t>(edges.size(), bucket_count),
       arrival_of(bins), [=](std::int64_t step) { write(convert(bins->take()), step); });
}

void SummaryLog::add_image(std::string_view tag, const View& pixels, std::string_view axes,
                           const When& when) {
  const View batch = as_batch(tag, pixels, axes);
  if (!is_primary_) return;
  const auto convert = [name = std::string(tag), diagnostics = diagnostics_](const View& on_host) {
    return draw(name, on_host, *diagnostics);
  };
  push_converted(when, batch, convert,
                 [output = output_.get(), time = when.time](Image image, std::int64_t step) {
                   image.step = step;
                   image.time = time;
                   output->files().events().on_image(image);
                 });
}

void SummaryLog::add_text(std::string_view tag, std::string_view text, const When& when) {
  if (!is_primary_) return;
  push(when, text.size(), {},
       [output = output_.get(), entry = Text{std::string(tag), 0, when.time, std::string(text)}](
           std::int64_t step) mutable {
         entry.step = step;
         output->files().events().on_text(entry);
       });
}

void SummaryLog::add_hparams(HParams values) {
  if (!is_primary_) return;
  push({}, 0, {}, [output = output_.get(), values = std::move(values)](std::int64_t /*step*/) {
    output->files().write(values);
  });
}

void SummaryLog::add_encoded(std::string_view event) {
  if (!is_primary_) return;
  push({}, event.size(), {},
       [output = output_.get(), event = std::string(event)](std::int64_t /*step*/) {
         output->files().events().write_encoded(event);
       });
}

void SummaryLog::flush(const WaitCheck& interrupted) {
  if (averager_ && queue_.push({.write = [averager = averager_] { averager->mark_flush(); }})) {
    queue_.drain(timeout, interrupted);
    averager_->await_flush(flush_grace, interrupted);
  }
  queue_.drain(timeout, interrupted);
}

void SummaryLog::end(bool leaving, const WaitCheck& interrupted) {
  if (ended_.exchange(true)) return;
  const Seconds patience = leaving ? disk_grace : timeout;
  if (leaving) queue_.give_devices(device_grace);
  if (averager_) {
    queue_.drain(patience, interrupted);
    averager_->close(leaving ? exit_grace : timeout, interrupted);
  }
  queue_.close([output = output_.get()] { output->close(); }, patience, interrupted);
  devices_.close();
}

}  // namespace rankmeter::detail
