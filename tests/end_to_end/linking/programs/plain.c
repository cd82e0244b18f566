/* Each rank logs its own number into the folder `run`. It is C99, and also C++11. */
#ifdef WITH_MPI
#include <mpi.h>
#endif
#include <math.h>
#include <rankmeter/rankmeter.h>
#include <stdio.h>

static int failed(rankmeter_status_t status) {
  if (status != RANKMETER_OK) fprintf(stderr, "%s\n", rankmeter_error_message());
  return status != RANKMETER_OK;
}

int main(void) {
  rankmeter_communicator_t* ranks = NULL;
  rankmeter_options_t options;
  rankmeter_logger_t* logger = NULL;
  rankmeter_flush_t* flush = NULL;
  const rankmeter_report_t* report = NULL;
#ifdef WITH_MPI
  MPI_Init(NULL, NULL);
  ranks = rankmeter_mpi(MPI_COMM_WORLD);
#endif
  rankmeter_options_init(&options, sizeof options);
  options.dir = "run";
  if (failed(rankmeter_open(&options, ranks, &logger)) ||
      failed(rankmeter_write(logger, "rank", rankmeter_number(rankmeter_rank(logger)),
                             rankmeter_number(1))) ||
      failed(rankmeter_flush(logger, 1, RANKMETER_LAST_STREAM, &flush)) ||
      failed(rankmeter_flush_result(flush, INFINITY, &report))) {
    return 1;
  }
  printf("mean %g\n", rankmeter_report_find(report, "rank")->value);
  rankmeter_flush_free(flush);
  if (failed(rankmeter_close(logger))) return 1;
  rankmeter_free(logger);
#ifdef WITH_MPI
  MPI_Finalize();
#endif
  return 0;
}
