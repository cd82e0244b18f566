// The enumerators and structs that release 1.1 adds or extends.
#include <gtest/gtest.h>

#include <limits>

#include "../cpp-1.0/pins.hpp"
#include "rankmeter/rankmeter.hpp"

namespace pins::release_1_1 {
namespace {

using namespace rankmeter;
using Count = std::optional<std::int64_t>;
using Figure = std::optional<double>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

TEST(Release11, EnumeratorsKeepTheirValues) {
  expect_numbered(Kind::mean, Kind::sum, Kind::min, Kind::max, Kind::last, Kind::rms, Kind::std,
                  Kind::norm, Kind::rate);
  EXPECT_EQ(static_cast<int>(DType::float8_e4m3fn), 13);
  EXPECT_EQ(static_cast<int>(DType::float8_e5m2), 14);
}

TEST(Release11, OptionsKeepsItsMembersAndDefaults) {
  expect_members(empty<std::filesystem::path>(&Options::dir), empty<Count>(&Options::every),
                 empty<Count>(&Options::total_steps), empty<Count>(&Options::resume_step),
                 member<Seconds>(&Options::timeout, Seconds(300)),
                 member<OnNonfinite>(&Options::on_nonfinite, OnNonfinite::warn),
                 empty<std::function<void(const Alert&)>>(&Options::on_alert),
                 member<Transport>(&Options::transport, Transport::automatic),
                 empty<std::optional<int>>(&Options::device),
                 empty<std::optional<Preset>>(&Options::preset),
                 empty<std::vector<std::shared_ptr<Sink>>>(&Options::sinks),
                 member<bool>(&Options::tensorboard, true), member<bool>(&Options::jsonl, true),
                 member<bool>(&Options::console, true), member<bool>(&Options::spread, false),
                 empty<Count>(&Options::histograms_every),
                 empty<std::function<GpuMemory()>>(&Options::gpu_memory),
                 empty<std::function<void(const Incident&)>>(&Options::on_incident),
                 empty<std::optional<Seconds>>(&Options::stall_after),
                 member<double>(&Options::slow_ratio, 1.13), empty<Figure>(&Options::peak_flops));
}

TEST(Release11, MeterOptionsKeepsItsMembersAndDefaults) {
  expect_members(
      member<Kind>(&MeterOptions::kind, Kind::mean), member<bool>(&MeterOptions::reduce, true),
      member<bool>(&MeterOptions::each_step, false), empty<Figure>(&MeterOptions::spike));
}

TEST(Release11, ProgressUpdateKeepsItsMembersAndDefaults) {
  expect_members(empty<Count>(&ProgressUpdate::epoch), empty<Figure>(&ProgressUpdate::samples),
                 empty<Count>(&ProgressUpdate::epoch_step), empty<Count>(&ProgressUpdate::batches),
                 empty<std::optional<bool>>(&ProgressUpdate::paused),
                 empty<Count>(&ProgressUpdate::validation_every),
                 empty<Count>(&ProgressUpdate::validation_batches),
                 empty<Figure>(&ProgressUpdate::flops));
}

TEST(Release11, ProgressKeepsItsMembersAndDefaults) {
  expect_members(
      empty<Count>(&Progress::total_steps), empty<Count>(&Progress::epoch),
      member<double>(&Progress::elapsed_seconds, 0), empty<Figure>(&Progress::step_seconds),
      empty<Figure>(&Progress::steps_per_second), empty<Figure>(&Progress::samples_per_second),
      empty<Figure>(&Progress::eta_seconds), nested<GpuMemory>(&Progress::gpu_memory),
      member<std::int64_t>(&Progress::steps, 0), empty<Count>(&Progress::epoch_step),
      empty<Count>(&Progress::batches), member<double>(&Progress::paused_seconds, 0),
      empty<Figure>(&Progress::mean_step_seconds),
      member<std::int64_t>(&Progress::rolling_steps, 0),
      empty<Figure>(&Progress::rolling_step_seconds), empty<Figure>(&Progress::rolling_eta_seconds),
      empty<Count>(&Progress::finished_epoch), empty<Figure>(&Progress::finished_epoch_seconds),
      empty<Figure>(&Progress::mfu), empty<Count>(&Progress::max_gpu_memory_bytes),
      empty<std::optional<int>>(&Progress::max_gpu_memory_rank));
}

TEST(Release11, ReadingKeepsItsMembersAndDefaults) {
  expect_members(member<Kind>(&Reading::kind, Kind::mean), member<double>(&Reading::value, nan),
                 member<std::int64_t>(&Reading::count, 0), member<double>(&Reading::weight, 0),
                 member<double>(&Reading::min, nan), member<double>(&Reading::max, nan),
                 member<std::int64_t>(&Reading::nan_count, 0),
                 member<std::int64_t>(&Reading::inf_count, 0), member<int>(&Reading::min_rank, -1),
                 member<int>(&Reading::max_rank, -1), member<double>(&Reading::min_rank_value, nan),
                 member<double>(&Reading::max_rank_value, nan), member<double>(&Reading::mean, nan),
                 member<double>(&Reading::span, nan));
}

TEST(Release11, AlertKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&Alert::meter), member<std::int64_t>(&Alert::step, 0),
                 member<int>(&Alert::rank, 0), empty<std::string>(&Alert::host),
                 member<std::int64_t>(&Alert::nan_count, 0),
                 member<std::int64_t>(&Alert::inf_count, 0), member<int>(&Alert::ranks_affected, 0),
                 member<int>(&Alert::world_size, 1), empty<std::string>(&Alert::note),
                 empty<std::string>(&Alert::module), empty<std::string>(&Alert::phase),
                 member<std::int64_t>(&Alert::followed, 0),
                 member<bool>(&Alert::rank_uncertain, false), member<int>(&Alert::global_rank, -1));
}

TEST(Release11, SlowRankKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&SlowRank::meter), member<std::int64_t>(&SlowRank::step, 0),
                 member<int>(&SlowRank::rank, 0), empty<std::string>(&SlowRank::host),
                 member<double>(&SlowRank::seconds, 0), member<double>(&SlowRank::ratio, 0),
                 member<int>(&SlowRank::global_rank, -1));
}

TEST(Release11, IncidentKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&Incident::kind), member<std::int64_t>(&Incident::step, 0),
                 member<double>(&Incident::time, 0), empty<std::vector<int>>(&Incident::ranks),
                 empty<std::string>(&Incident::host), empty<std::string>(&Incident::name),
                 empty<std::string>(&Incident::note), empty<std::string>(&Incident::message));
}

TEST(Release11, ViewKeepsItsMembersAndDefaults) {
  expect_members(
      member<const void*>(&View::data, nullptr), member<DType>(&View::dtype, DType::float32),
      member<bool>(&View::on_device, false), member<Stream>(&View::stream, nullptr),
      member<int>(&View::dims, 0), member<std::array<std::int64_t, 8>>(&View::shape, {}),
      member<std::array<std::int64_t, 8>>(&View::strides, {}),
      empty<std::shared_ptr<const void>>(&View::owner), empty<std::optional<int>>(&View::device),
      empty<std::optional<std::span<const std::byte>>>(&View::bounds));
}

}  // namespace
}  // namespace pins::release_1_1
