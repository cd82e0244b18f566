// The enumerations, constants and structs of release 1.0, all reached through the umbrella header.
#include <gtest/gtest.h>

#include <limits>

#include "pins.hpp"
#include "rankmeter/rankmeter.hpp"

namespace pins {
namespace {

using namespace rankmeter;
using Count = std::optional<std::int64_t>;
using Figure = std::optional<double>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

static_assert(std::same_as<Stream, CUstream_st*>);
static_assert(std::same_as<Seconds, std::chrono::duration<double>>);
static_assert(
    std::same_as<HParams,
                 std::map<std::string, std::variant<bool, std::int64_t, double, std::string>>>);
static_assert(std::is_class_v<Logger> && std::is_class_v<Meter> && std::is_class_v<Sink>);

TEST(Release10, EnumeratorsAndConstantsKeepTheirValues) {
  expect_numbered(Kind::mean, Kind::sum, Kind::min, Kind::max, Kind::last);
  expect_numbered(DType::float64, DType::float32, DType::float16, DType::bfloat16, DType::int8,
                  DType::int16, DType::int32, DType::int64, DType::uint8, DType::uint16,
                  DType::uint32, DType::uint64, DType::boolean);
  expect_numbered(OnNonfinite::warn, OnNonfinite::raise);
  expect_numbered(Transport::automatic, Transport::nccl, Transport::host);
  EXPECT_EQ(no_device, -1);
  EXPECT_EQ(View::max_dims, 8);
  EXPECT_TRUE(std::isnan(Reading::none));
}

TEST(Release10, APresetIsMadeOfANameAndSettings) {
  const Preset from_literal = "vissl";
  const Preset from_string = std::string("mmf");
  const Preset with_settings = {"mmf", {.json = true}};
  gives<std::string>(from_literal.name);
  gives<PresetOptions>(from_literal.options);
  EXPECT_EQ(from_literal.name, "vissl");
  EXPECT_FALSE(from_string.options.json);
  EXPECT_TRUE(with_settings.options.json);
}

TEST(Release10, OptionsKeepsItsMembersAndDefaults) {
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
                 empty<std::function<GpuMemory()>>(&Options::gpu_memory));
}

TEST(Release10, MeterOptionsKeepsItsMembersAndDefaults) {
  expect_members(member<Kind>(&MeterOptions::kind, Kind::mean),
                 member<bool>(&MeterOptions::reduce, true));
}

TEST(Release10, PresetOptionsKeepsItsMembersAndDefaults) {
  expect_members(
      empty<Count>(&PresetOptions::steps_per_epoch), empty<Count>(&PresetOptions::window),
      empty<std::vector<std::string>>(&PresetOptions::losses),
      empty<Count>(&PresetOptions::batch_size), member<bool>(&PresetOptions::json, false),
      member<bool>(&PresetOptions::lightning, false),
      member<std::string>(&PresetOptions::experiment, "run"),
      member<std::string>(&PresetOptions::monitor, "val/total_loss"),
      member<bool>(&PresetOptions::maximize, false));
}

TEST(Release10, ProgressUpdateKeepsItsMembersAndDefaults) {
  expect_members(empty<Count>(&ProgressUpdate::epoch), empty<Figure>(&ProgressUpdate::samples),
                 empty<Count>(&ProgressUpdate::epoch_step), empty<Count>(&ProgressUpdate::batches),
                 empty<std::optional<bool>>(&ProgressUpdate::paused),
                 empty<Count>(&ProgressUpdate::validation_every),
                 empty<Count>(&ProgressUpdate::validation_batches));
}

TEST(Release10, GpuMemoryKeepsItsMembersAndDefaults) {
  expect_members(empty<Count>(&GpuMemory::peak_allocated_bytes),
                 empty<Count>(&GpuMemory::peak_reserved_bytes),
                 empty<Count>(&GpuMemory::reserved_bytes), empty<Count>(&GpuMemory::used_bytes));
}

TEST(Release10, ProgressKeepsItsMembersAndDefaults) {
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
      empty<Count>(&Progress::finished_epoch), empty<Figure>(&Progress::finished_epoch_seconds));
}

TEST(Release10, HealthKeepsItsMembersAndDefaults) {
  expect_members(
      member<Transport>(&Health::transport, Transport::host),
      member<bool>(&Health::connected, true), member<std::int64_t>(&Health::partial_reports, 0),
      member<std::int64_t>(&Health::dropped, 0), member<std::int64_t>(&Health::sink_errors, 0),
      member<std::int64_t>(&Health::device_errors, 0), member<std::int64_t>(&Health::conflicts, 0),
      member<std::int64_t>(&Health::overflows, 0));
}

TEST(Release10, ReadingKeepsItsMembersAndDefaults) {
  expect_members(member<Kind>(&Reading::kind, Kind::mean), member<double>(&Reading::value, nan),
                 member<std::int64_t>(&Reading::count, 0), member<double>(&Reading::weight, 0),
                 member<double>(&Reading::min, nan), member<double>(&Reading::max, nan),
                 member<std::int64_t>(&Reading::nan_count, 0),
                 member<std::int64_t>(&Reading::inf_count, 0), member<int>(&Reading::min_rank, -1),
                 member<int>(&Reading::max_rank, -1), member<double>(&Reading::min_rank_value, nan),
                 member<double>(&Reading::max_rank_value, nan));
}

TEST(Release10, AlertKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&Alert::meter), member<std::int64_t>(&Alert::step, 0),
                 member<int>(&Alert::rank, 0), empty<std::string>(&Alert::host),
                 member<std::int64_t>(&Alert::nan_count, 0),
                 member<std::int64_t>(&Alert::inf_count, 0), member<int>(&Alert::ranks_affected, 0),
                 member<int>(&Alert::world_size, 1));
}

TEST(Release10, SlowRankKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&SlowRank::meter), member<std::int64_t>(&SlowRank::step, 0),
                 member<int>(&SlowRank::rank, 0), empty<std::string>(&SlowRank::host),
                 member<double>(&SlowRank::seconds, 0), member<double>(&SlowRank::ratio, 0));
}

TEST(Release10, ReportKeepsItsMembersAndDefaults) {
  expect_members(member<std::int64_t>(&Report::step, 0), member<double>(&Report::time, 0),
                 member<bool>(&Report::partial, false),
                 empty<std::map<std::string, Reading, std::less<>>>(&Report::meters),
                 empty<std::vector<Alert>>(&Report::alerts), nested<Progress>(&Report::progress));
}

TEST(Release10, ScalarKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&Scalar::name), member<std::int64_t>(&Scalar::step, 0),
                 member<double>(&Scalar::time, 0), member<double>(&Scalar::value, 0));
}

TEST(Release10, HistogramKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&Histogram::name), member<std::int64_t>(&Histogram::step, 0),
                 member<double>(&Histogram::time, 0), member<std::int64_t>(&Histogram::count, 0),
                 member<double>(&Histogram::min, 0), member<double>(&Histogram::max, 0),
                 member<double>(&Histogram::sum, 0), member<double>(&Histogram::sum_squares, 0),
                 empty<std::vector<double>>(&Histogram::edges),
                 empty<std::vector<std::int64_t>>(&Histogram::counts));
}

TEST(Release10, ImageKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&Image::name), member<std::int64_t>(&Image::step, 0),
                 member<double>(&Image::time, 0), member<int>(&Image::height, 0),
                 member<int>(&Image::width, 0), member<int>(&Image::channels, 0),
                 empty<std::vector<std::uint8_t>>(&Image::pixels));
}

TEST(Release10, TextKeepsItsMembersAndDefaults) {
  expect_members(empty<std::string>(&Text::name), member<std::int64_t>(&Text::step, 0),
                 member<double>(&Text::time, 0), empty<std::string>(&Text::text));
}

TEST(Release10, ViewKeepsItsMembersAndDefaults) {
  expect_members(member<const void*>(&View::data, nullptr),
                 member<DType>(&View::dtype, DType::float32), member<bool>(&View::on_device, false),
                 member<Stream>(&View::stream, nullptr), member<int>(&View::dims, 0),
                 member<std::array<std::int64_t, 8>>(&View::shape, {}),
                 member<std::array<std::int64_t, 8>>(&View::strides, {}),
                 empty<std::shared_ptr<const void>>(&View::owner));
}

}  // namespace
}  // namespace pins
