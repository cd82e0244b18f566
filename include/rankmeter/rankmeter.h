/* The C interface, for C99, any C++, nvcc and other languages. Link `-lrankmeter`.
 *
 * Each call and member is the C++ one of the same name, whose header says more. A call is
 * thread-safe, is local and does not wait, unless its comment says otherwise. Device values are
 * read on the stream of their view. Text is UTF-8, and is copied.
 *
 * The ABI is stable: a program runs with every later librankmeter.so.1. Structs gain members only
 * at the end, so the calls that fill one of yours take its size, and a report holds arrays of
 * pointers. Constants keep their values.
 */
#ifndef RANKMETER_RANKMETER_H
#define RANKMETER_RANKMETER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct CUstream_st;
struct ncclComm;

#ifdef __cplusplus
extern "C" {
#endif

/* The release, as 10000 * major + 100 * minor + patch: of this header, and of the library. */
#define RANKMETER_VERSION 10100
int32_t rankmeter_version(void);

/* Errors. No exception leaves a call. A failed rank, disk or sink is no error: the logger prints a
 * warning, and counts it in `rankmeter_health`. */

/* What a call that can fail returns: one of the constants below. */
typedef int32_t rankmeter_status_t;
enum {
  RANKMETER_OK = 0,
  RANKMETER_MISUSE = 1,    /* A bad argument, or a call out of order. Nothing has changed. */
  RANKMETER_FAILURE = 2,   /* The folder, the device, the ranks or memory are not available. */
  RANKMETER_NONFINITE = 3, /* A NaN or an Inf, under RANKMETER_ON_NONFINITE_RAISE. */
  RANKMETER_TIMEOUT = 4    /* From `rankmeter_flush_result`. */
};

/* The message of this thread's last error, or "". It is valid until the thread's next error. */
const char* rankmeter_error_message(void);

/* Values. */

typedef struct CUstream_st* rankmeter_stream_t; /* A `cudaStream_t`. Null is the legacy stream. */

/* The type of an element, for `dtype`. */
enum {
  RANKMETER_FLOAT64,
  RANKMETER_FLOAT32,
  RANKMETER_FLOAT16,
  RANKMETER_BFLOAT16,
  RANKMETER_INT8,
  RANKMETER_INT16,
  RANKMETER_INT32,
  RANKMETER_INT64,
  RANKMETER_UINT8,
  RANKMETER_UINT16,
  RANKMETER_UINT32,
  RANKMETER_UINT64,
  RANKMETER_BOOLEAN,
  RANKMETER_FLOAT8_E4M3FN,
  RANKMETER_FLOAT8_E5M2
};

/* A value or a weight. Make one with the three calls below, and leave its members alone. This
 * struct never changes. */
typedef struct rankmeter_value_t {
  int32_t sort;
  int32_t dtype;
  const void* data;
  size_t count;
  rankmeter_stream_t stream;
  double number;
} rankmeter_value_t;

/* One number. */
rankmeter_value_t rankmeter_number(double number);
/* `count` contiguous elements. The call that is given the view captures them, in stream order on a
 * device, so they may be overwritten as soon as it returns. */
rankmeter_value_t rankmeter_host_view(const void* data, int32_t dtype, size_t count);
rankmeter_value_t rankmeter_device_view(const void* data, int32_t dtype, size_t count,
                                        rankmeter_stream_t stream);

/* Results. The library owns them. */

/* What a meter makes of the values in a window, for `kind`. */
enum {
  RANKMETER_KIND_MEAN,
  RANKMETER_KIND_SUM,
  RANKMETER_KIND_MIN,
  RANKMETER_KIND_MAX,
  RANKMETER_KIND_LAST,
  RANKMETER_KIND_RMS,
  RANKMETER_KIND_STD,
  RANKMETER_KIND_NORM,
  RANKMETER_KIND_RATE
};

/* One meter in one window, over all ranks. With no finite value, the values are NaN. */
typedef struct rankmeter_reading_t {
  const char* name;
  double value;
  int64_t count; /* Finite elements, unweighted. */
  double weight;
  double min;
  double max;
  int64_t nan_count;
  int64_t inf_count;
  int32_t kind;
  int32_t min_rank; /* The ranks whose own value is lowest and highest, or -1. */
  int32_t max_rank;
} rankmeter_reading_t;

/* A meter or histogram held a NaN or an Inf. */
typedef struct rankmeter_alert_t {
  const char* message;
  const char* meter;
  const char* host;
  const char* note;
  int64_t step; /* The first bad step. */
  int64_t nan_count;
  int64_t inf_count;
  int32_t rank;        /* The lowest rank that was bad at that step. */
  int32_t global_rank; /* Its number in the whole job, or -1 if that is not known. */
  int32_t ranks_affected;
} rankmeter_alert_t;

/* An event other than an alert that someone on call wants to hear of, such as a "stall". */
typedef struct rankmeter_incident_t {
  const char* message;
  const char* kind;
  const char* host;
  const char* name;
  const char* note;
  int64_t step;
  double time;
  const int32_t* ranks; /* The ranks to blame, ascending. */
  size_t rank_count;
} rankmeter_incident_t;

/* One window. */
typedef struct rankmeter_report_t {
  int64_t step;
  double time;
  const rankmeter_reading_t* const* meters; /* Those that were written, by name. */
  size_t meter_count;
  const rankmeter_alert_t* const* alerts; /* Earliest first. */
  size_t alert_count;
  bool partial; /* Some rank's values are missing. */
} rankmeter_report_t;

/* Returns that meter's reading, or null if no rank wrote it in that window. */
const rankmeter_reading_t* rankmeter_report_find(const rankmeter_report_t* report,
                                                 const char* name);

/* Opening and closing. */

/* For `on_nonfinite`. With RAISE, each connected rank's next flush or close gives the error. */
enum { RANKMETER_ON_NONFINITE_WARN, RANKMETER_ON_NONFINITE_RAISE };
/* For `transport`: what carries the all-reduce of a flush. */
enum { RANKMETER_TRANSPORT_AUTOMATIC, RANKMETER_TRANSPORT_NCCL, RANKMETER_TRANSPORT_HOST };
#define RANKMETER_NO_DEVICE (-1)  /* For `device`: leave CUDA alone. */
#define RANKMETER_UNSET INT32_MIN /* For an optional number: use the default. */

/* Begin with `rankmeter_options_init`, and give every rank the same. Times are in seconds. */
typedef struct rankmeter_options_t {
  size_t size;
  const char* dir; /* If null, no files are written. */
  int64_t every;
  int64_t total_steps;
  int64_t resume_step;
  int64_t histograms_every;
  double timeout;
  double stall_after;
  double slow_ratio;
  int32_t on_nonfinite;
  int32_t transport;
  int32_t device;
  bool tensorboard;
  bool jsonl;
  bool console;
  bool spread;
  /* The primary calls these with `context`, each from a thread of its own. The alert or incident is
   * valid only during the call. They must not step, flush, close or free the logger. */
  void (*on_alert)(const rankmeter_alert_t* alert, void* context);
  void (*on_incident)(const rankmeter_incident_t* incident, void* context);
  void* context;
} rankmeter_options_t;

/* Sets the defaults. `size` is `sizeof(rankmeter_options_t)`. */
void rankmeter_options_init(rankmeter_options_t* options, size_t size);

/* The ranks of a job. Making one is local. Give it to `rankmeter_open`, which connects the ranks,
 * reports any error and frees it. `rankmeter_mpi` is at the end of this file. */
typedef struct rankmeter_communicator_t rankmeter_communicator_t;
/* This process alone, whatever launched it. */
rankmeter_communicator_t* rankmeter_self(void);
/* The ranks of an `ncclComm_t`. Each flush then waits for its stream and for the other ranks. */
rankmeter_communicator_t* rankmeter_nccl(struct ncclComm* comm);

/* One rank's part of a run's log. */
typedef struct rankmeter_logger_t rankmeter_logger_t;

/* Makes a logger. This call is collective and waits for the other ranks. With a null communicator
 * the job is one process. After an error `*log` is null. */
rankmeter_status_t rankmeter_open(const rankmeter_options_t* options,
                                  rankmeter_communicator_t* communicator, rankmeter_logger_t** log);
/* Flushes what is left, and syncs the files. This call is collective and waits for every rank. A
 * second call does nothing. */
rankmeter_status_t rankmeter_close(rankmeter_logger_t* log);
/* Frees the logger and its meters. If it is open, it closes, and gives the other ranks 5 s to do
 * the same. No other call on it may be under way. Null is ignored. */
void rankmeter_free(rankmeter_logger_t* log);

/* This process's rank, and the number of ranks; -1 for a null logger. The primary is rank 0. */
int32_t rankmeter_rank(const rankmeter_logger_t* log);
int32_t rankmeter_world_size(const rankmeter_logger_t* log);

/* What this rank has dropped, or seen fail, since the start. */
typedef struct rankmeter_health_t {
  int32_t transport; /* The one in use. */
  bool connected;
  int64_t partial_reports;
  int64_t dropped;
  int64_t sink_errors;
  int64_t device_errors;
  int64_t conflicts;
  int64_t overflows;
} rankmeter_health_t;

/* Fills `health`. `size` is `sizeof(rankmeter_health_t)`. */
rankmeter_status_t rankmeter_health(const rankmeter_logger_t* log, rankmeter_health_t* health,
                                    size_t size);

/* Writing. */

/* For `rankmeter_meter`. Begin with `rankmeter_meter_options_init`. */
typedef struct rankmeter_meter_options_t {
  size_t size;
  int32_t kind;
  bool reduce;    /* If false, the meter does nothing on other ranks than the primary. */
  bool each_step; /* The curves get a point for each step. */
  double spike;   /* A step this many robust deviations above the last 128 is an incident. */
} rankmeter_meter_options_t;

/* Sets the defaults, which make a mean. `size` is `sizeof(rankmeter_meter_options_t)`. */
void rankmeter_meter_options_init(rankmeter_meter_options_t* options, size_t size);

/* A handle to one named meter. It is valid until the logger is freed. */
typedef struct rankmeter_meter_t rankmeter_meter_t;

/* Finds or makes the meter of that name. With null options a new one is a mean. `meter` may be null
 * if you will write by name. Making a meter may wait for device memory, also where one of the
 * writes below makes it. */
rankmeter_status_t rankmeter_meter(rankmeter_logger_t* log, const char* name,
                                   const rankmeter_meter_options_t* options,
                                   rankmeter_meter_t** meter);
/* Adds a value to the window. The usual weight is `rankmeter_number(1)`. It may also be a view of
 * one element, or of one for each value. */
rankmeter_status_t rankmeter_meter_write(const rankmeter_meter_t* meter, rankmeter_value_t value,
                                         rankmeter_value_t weight);
/* The same by name. */
rankmeter_status_t rankmeter_write(rankmeter_logger_t* log, const char* name,
                                   rankmeter_value_t value, rankmeter_value_t weight);
/* Element i goes to the meter `<name>/<i>`, with one launch on a device. */
rankmeter_status_t rankmeter_write_each(rankmeter_logger_t* log, const char* name,
                                        rankmeter_value_t values, rankmeter_value_t weight);

/* Counts the values into bins, on the device if they are there. The result is sent with the next
 * flush, and is merged over the ranks. Pass false as `reduce` for a tensor that every rank holds a
 * copy of. */
rankmeter_status_t rankmeter_histogram(rankmeter_logger_t* log, const char* name,
                                       rankmeter_value_t values, int64_t step, bool reduce);
/* Whether `histograms_every` divides the step. */
bool rankmeter_histograms_due(const rankmeter_logger_t* log, int64_t step);

/* A running timer. */
typedef struct rankmeter_timer_t rankmeter_timer_t;

/* Starts a timer on the host's clock, or one for the work that is queued on `stream`. */
rankmeter_status_t rankmeter_timer(rankmeter_logger_t* log, const char* name,
                                   rankmeter_timer_t** timer);
rankmeter_status_t rankmeter_device_timer(rankmeter_logger_t* log, const char* name,
                                          rankmeter_stream_t stream, rankmeter_timer_t** timer);
/* Writes the timer's seconds to the meter of its name, and frees the timer. */
rankmeter_status_t rankmeter_timer_stop(rankmeter_timer_t* timer);

/* Says what this rank works on in this step. An alert or an incident carries the note of the rank
 * that it blames. */
rankmeter_status_t rankmeter_note(rankmeter_logger_t* log, const char* text);

/* Ending steps and windows. */

/* As the `stream` of a step or a flush only: that of the last device write, step or flush. */
/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared. */
#define RANKMETER_LAST_STREAM ((rankmeter_stream_t)(intptr_t)-1)

/* A flush whose report may not have arrived yet. It may outlive the logger. */
typedef struct rankmeter_flush_t rankmeter_flush_t;

/* Ends a step. Each step's number must be higher than the last. When `every` divides it, the call
 * is a `rankmeter_flush`, and so collective. Otherwise `*flush` is set to null. */
rankmeter_status_t rankmeter_step(rankmeter_logger_t* log, int64_t step, rankmeter_stream_t stream,
                                  rankmeter_flush_t** flush);
/* Ends the window at this step, which may repeat the last one. This call is collective, and waits
 * only in the cases that logger.hpp lists. Its device work goes on `stream`. `flush` may be null;
 * if it is not, give `*flush` to `rankmeter_flush_free`. */
rankmeter_status_t rankmeter_flush(rankmeter_logger_t* log, int64_t step, rankmeter_stream_t stream,
                                   rankmeter_flush_t** flush);
/* Whether the report has arrived. */
bool rankmeter_flush_done(const rankmeter_flush_t* flush);
/* Waits for the report, which is valid until the flush is freed. `timeout` may be INFINITY: a lost
 * peer gives a partial report after the logger's own timeout. */
rankmeter_status_t rankmeter_flush_result(rankmeter_flush_t* flush, double timeout,
                                          const rankmeter_report_t** report);
/* Frees the handle and its report, but does not cancel the flush. Null is ignored. */
void rankmeter_flush_free(rankmeter_flush_t* flush);

#ifdef __cplusplus
}
#endif
#endif /* RANKMETER_RANKMETER_H */

/* The ranks of an MPI communicator. Include <mpi.h> first, and link `-lrankmeter_mpi` as well.
 * Below MPI_THREAD_MULTIPLE, each flush waits for the other ranks. */
#undef rankmeter_mpi
#ifndef MPI_VERSION
#define rankmeter_mpi(comm) RANKMETER_NEEDS_MPI_H_TO_BE_INCLUDED_BEFORE_RANKMETER_H
#elif defined(__cplusplus)
extern "C" rankmeter_communicator_t* rankmeter_mpi(MPI_Comm comm);
#else
rankmeter_communicator_t* rankmeter_mpi(MPI_Comm comm);
#endif
