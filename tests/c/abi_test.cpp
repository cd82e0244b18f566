// The numbers that a compiled program holds. Lines may be added here, and never changed.
#include <cstddef>

#include "rankmeter/rankmeter.h"
#include "rankmeter/rankmeter.hpp"

static_assert(sizeof(rankmeter_value_t) == 40);

#define AT(member, offset) (offsetof(rankmeter_value_t, member) == (offset))
static_assert(AT(sort, 0) && AT(dtype, 4) && AT(data, 8) && AT(count, 16) && AT(stream, 24) &&
              AT(number, 32));
#undef AT

#define AT(member, offset) (offsetof(rankmeter_reading_t, member) == (offset))
static_assert(AT(name, 0) && AT(value, 8) && AT(count, 16) && AT(weight, 24) && AT(min, 32) &&
              AT(max, 40) && AT(nan_count, 48) && AT(inf_count, 56) && AT(kind, 64) &&
              AT(min_rank, 68) && AT(max_rank, 72));
#undef AT

#define AT(member, offset) (offsetof(rankmeter_alert_t, member) == (offset))
static_assert(AT(message, 0) && AT(meter, 8) && AT(host, 16) && AT(note, 24) && AT(step, 32) &&
              AT(nan_count, 40) && AT(inf_count, 48) && AT(rank, 56) && AT(global_rank, 60) &&
              AT(ranks_affected, 64));
#undef AT

#define AT(member, offset) (offsetof(rankmeter_incident_t, member) == (offset))
static_assert(AT(message, 0) && AT(kind, 8) && AT(host, 16) && AT(name, 24) && AT(note, 32) &&
              AT(step, 40) && AT(time, 48) && AT(ranks, 56) && AT(rank_count, 64));
#undef AT

#define AT(member, offset) (offsetof(rankmeter_report_t, member) == (offset))
static_assert(AT(step, 0) && AT(time, 8) && AT(meters, 16) && AT(meter_count, 24) &&
              AT(alerts, 32) && AT(alert_count, 40) && AT(partial, 48));
#undef AT

#define AT(member, offset) (offsetof(rankmeter_options_t, member) == (offset))
static_assert(AT(size, 0) && AT(dir, 8) && AT(every, 16) && AT(total_steps, 24) &&
              AT(resume_step, 32) && AT(histograms_every, 40) && AT(timeout, 48) &&
              AT(stall_after, 56) && AT(slow_ratio, 64) && AT(on_nonfinite, 72) &&
              AT(transport, 76) && AT(device, 80) && AT(tensorboard, 84) && AT(jsonl, 85) &&
              AT(console, 86) && AT(spread, 87) && AT(on_alert, 88) && AT(on_incident, 96) &&
              AT(context, 104));
#undef AT

#define AT(member, offset) (offsetof(rankmeter_health_t, member) == (offset))
static_assert(AT(transport, 0) && AT(connected, 4) && AT(partial_reports, 8) && AT(dropped, 16) &&
              AT(sink_errors, 24) && AT(device_errors, 32) && AT(conflicts, 40) &&
              AT(overflows, 48));
#undef AT

#define AT(member, offset) (offsetof(rankmeter_meter_options_t, member) == (offset))
static_assert(AT(size, 0) && AT(kind, 8) && AT(reduce, 12) && AT(each_step, 13) && AT(spike, 16));
#undef AT

static_assert(RANKMETER_OK == 0 && RANKMETER_MISUSE == 1 && RANKMETER_FAILURE == 2 &&
              RANKMETER_NONFINITE == 3 && RANKMETER_TIMEOUT == 4);
static_assert(RANKMETER_FLOAT64 == 0 && RANKMETER_FLOAT32 == 1 && RANKMETER_FLOAT16 == 2 &&
              RANKMETER_BFLOAT16 == 3 && RANKMETER_INT8 == 4 && RANKMETER_INT16 == 5 &&
              RANKMETER_INT32 == 6 && RANKMETER_INT64 == 7 && RANKMETER_UINT8 == 8 &&
              RANKMETER_UINT16 == 9 && RANKMETER_UINT32 == 10 && RANKMETER_UINT64 == 11 &&
              RANKMETER_BOOLEAN == 12 && RANKMETER_FLOAT8_E4M3FN == 13 &&
              RANKMETER_FLOAT8_E5M2 == 14);
static_assert(RANKMETER_KIND_MEAN == 0 && RANKMETER_KIND_SUM == 1 && RANKMETER_KIND_MIN == 2 &&
              RANKMETER_KIND_MAX == 3 && RANKMETER_KIND_LAST == 4 && RANKMETER_KIND_RMS == 5 &&
              RANKMETER_KIND_STD == 6 && RANKMETER_KIND_NORM == 7 && RANKMETER_KIND_RATE == 8);
static_assert(RANKMETER_ON_NONFINITE_WARN == 0 && RANKMETER_ON_NONFINITE_RAISE == 1);
static_assert(RANKMETER_TRANSPORT_AUTOMATIC == 0 && RANKMETER_TRANSPORT_NCCL == 1 &&
              RANKMETER_TRANSPORT_HOST == 2);
static_assert(RANKMETER_NO_DEVICE + 1 == 0);
static_assert(RANKMETER_UNSET == -2147483648);

// The constants reach C++ by a cast.
using rankmeter::DType, rankmeter::Kind, rankmeter::OnNonfinite, rankmeter::Transport;
static_assert(int(DType::float8_e5m2) == RANKMETER_FLOAT8_E5M2 &&
              int(DType::boolean) == RANKMETER_BOOLEAN &&
              int(DType::bfloat16) == RANKMETER_BFLOAT16 && int(DType::uint8) == RANKMETER_UINT8);
static_assert(int(Kind::last) == RANKMETER_KIND_LAST && int(Kind::rate) == RANKMETER_KIND_RATE);
static_assert(int(OnNonfinite::raise) == RANKMETER_ON_NONFINITE_RAISE);
static_assert(int(Transport::nccl) == RANKMETER_TRANSPORT_NCCL &&
              int(Transport::host) == RANKMETER_TRANSPORT_HOST);
static_assert(rankmeter::no_device == RANKMETER_NO_DEVICE);
