// Uses the trainer's libraries before, between and after rankmeter's use of its own copies.
#include <fmt/format.h>
#include <google/protobuf/struct.pb.h>
#include <spdlog/spdlog.h>

#include <rankmeter/rankmeter.hpp>

namespace {

void use_own_libraries(int step) {
  google::protobuf::Struct sent;
  (*sent.mutable_fields())["step"].set_number_value(step);
  google::protobuf::Struct received;
  if (!received.ParseFromString(sent.SerializeAsString())) return;
  spdlog::info(fmt::format("trainer at {:.1f}", received.fields().at("step").number_value()));
}

}  // namespace

void train() {
  spdlog::set_pattern("own: %v");
  use_own_libraries(0);
  rankmeter::Logger log({.dir = "run", .every = 1});
  log.hparams({{"rate", 0.5}});
  log.write("loss", 2.5);
  log.text("note", "hello", 1);
  static_cast<void>(log.step(1)->result());
  use_own_libraries(1);
  log.close();
  use_own_libraries(2);
}
