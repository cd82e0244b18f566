// A trainer that trainer.py drives: it reads one command a line, and answers each with
// a line that starts with "=". Text travels in hex, so that it may hold any byte.
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <iostream>
#include <locale>
#include <sstream>

#include "rankmeter/rankmeter.hpp"
#include "runtime/access.hpp"
#include "sinks/faulty_storage.hpp"
#include "sinks/files/descriptor.hpp"
#include "sinks/mounts.hpp"
#include "sinks/open_sinks.hpp"

namespace {

using namespace rankmeter;

class Words {
 public:
  explicit Words(const std::string& line) : stream_(line) { stream_.imbue(std::locale::classic()); }

  bool done() { return stream_.eof(); }
  std::string word() { return next<std::string>(); }
  std::int64_t integer() { return next<std::int64_t>(); }
  double number() { return std::bit_cast<double>(integer()); }
  std::string text() {
    const std::string hex = word();
    std::string bytes;
    for (std::size_t i = 1; i < hex.size(); i += 2) {
      bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
    }
    return bytes;
  }

 private:
  template <typename T>
  T next() {
    T value{};
    if (!(stream_ >> value)) std::abort();
    return value;
  }

  std::istringstream stream_;
};

class Trainer {
 public:
  std::string obey(Words words) {
    const std::string command = words.text();
    if (command == "status") return status();
    if (command == "open") {
      open(words);
    } else if (command == "write") {
      const std::string name = words.text();
      log_->write(name, words.number());
    } else if (command == "step") {
      log_->step(words.integer());
    } else if (command == "flush") {
      std::ignore = log_->flush(words.integer()).result();
    } else if (command == "hparams") {
      hparams(words);
    } else if (command == "close") {
      log_->close();
    } else if (command == "fork") {
      fork_a_worker();
    } else if (command == "orphan") {
      fork_an_orphan();
    } else if (command == "free_bytes") {
      storage_->free_bytes = words.integer();
    } else if (command == "stall") {
      storage_->stalled = words.integer() != 0;
    } else if (command == "limit_file_size") {
      rlimit limit{};
      ::getrlimit(RLIMIT_FSIZE, &limit);
      limit.rlim_cur = std::min(limit.rlim_max, static_cast<rlim_t>(words.integer()));
      ::setrlimit(RLIMIT_FSIZE, &limit);
    } else {
      log_at_a_step(command, words);
    }
    return "null";
  }

 private:
  void open(Words& words) {
    Options options{.dir = words.text(), .every = 1, .device = no_device, .console = false};
    while (!words.done()) {
      const std::string option = words.text();
      const std::int64_t value = words.integer();
      if (option == "every") options.every = value;
      if (option == "total_steps") options.total_steps = value;
      if (option == "resume_step") options.resume_step = value;
      if (option == "console") options.console = value != 0;
      if (option == "jsonl") options.jsonl = value != 0;
      if (option == "spread") options.spread = value != 0;
      if (option == "mount") {
        storage_->mount =
            std::make_shared<testing::Mount>(static_cast<testing::Mount::Kind>(value));
      }
    }
    detail::Backends backends = detail::default_backends();
    backends.open_sinks = [this](const Options& given, auto diagnostics) {
      auto sinks = detail::open_sinks(given, std::move(diagnostics), {.storage = storage_});
      // One process has no slow rank, and no say in its host's name.
      if (const char* const host = std::getenv("SLOW_HOST")) {
        for (const auto& sink : sinks) sink->on_slow_rank({"data", 2, 3, host, 9, 8.5});
      }
      return sinks;
    };
    log_ = detail::Access::open(options, nullptr, backends);
  }

  void log_at_a_step(const std::string& command, Words& words) {
    const std::string name = words.text();
    const std::int64_t step = words.integer();
    if (command == "scalar") return log_->scalar(name, words.number(), step);
    const std::string bytes = words.text();
    if (command == "text") return log_->text(name, bytes, step);
    const auto dtype = static_cast<DType>(words.integer());
    std::vector<std::int64_t> shape;
    while (!words.done()) shape.push_back(words.integer());
    const View view = host_view(bytes.data(), dtype, 0).with_shape(shape);
    if (command == "image") return log_->image(name, view, step);
    if (command == "histogram") return log_->histogram(name, view, step);
    std::abort();
  }

  void hparams(Words& words) {
    HParams values;
    while (!words.done()) {
      auto& value = values[words.text()];
      const std::string type = words.text();
      if (type == "bool") value = words.integer() != 0;
      if (type == "int") value = words.integer();
      if (type == "float") value = words.number();
      if (type == "str") value = words.text();
    }
    log_->hparams(values);
  }

  /// The child leaves the long way: through the logger's destructor, and stdio's last flush.
  void fork_a_worker() {
    const pid_t child = ::fork();
    if (child == 0) {
      log_.reset();
      std::exit(0);
    }
    ::waitpid(child, nullptr, 0);
  }

  /// The child keeps all that it inherits until the commands' pipe closes, and reads none of them.
  static void fork_an_orphan() {
    if (::fork() != 0) return;
    pollfd hang_up{.fd = STDIN_FILENO, .events = 0, .revents = 0};
    ::poll(&hang_up, 1, -1);
    ::_exit(0);
  }

  std::string status() {
    const Health health = log_->health();
    return "{\"dropped\":" + std::to_string(health.dropped) +
           ",\"sink_errors\":" + std::to_string(health.sink_errors) +
           ",\"waiting\":" + std::to_string(storage_->waiting) +
           ",\"writes\":" + std::to_string(storage_->writes) +
           ",\"syncs\":" + std::to_string(storage_->syncs) + "}";
  }

  std::shared_ptr<testing::FaultyStorage> storage_ = std::make_shared<testing::FaultyStorage>();
  std::optional<Logger> log_;
};

}  // namespace

int main() {
  if (const char* const name = std::getenv("TRAINER_LOCALE"))
    std::locale::global(std::locale(name));
  Trainer trainer;
  for (std::string line; std::getline(std::cin, line);) {
    detail::write_all(STDOUT_FILENO, "=" + trainer.obey(Words(line)) + "\n");
  }
}
