// Stands for a trainer that has NCCL in its own file, where `dlopen` cannot find it. This NCCL
// gives only its version and an error, which shows in the message of `rankmeter_open`.
#include <nccl.h>
#include <rankmeter/rankmeter.h>

#include <cstdio>

ncclResult_t ncclGetVersion(int* version) { return *version = NCCL_VERSION_CODE, ncclSuccess; }
const char* ncclGetErrorString(ncclResult_t) { return "the static NCCL answered"; }
ncclResult_t ncclGetUniqueId(ncclUniqueId*) { return ncclSystemError; }
ncclResult_t ncclCommInitRankConfig(ncclComm_t*, int, ncclUniqueId, int, ncclConfig_t*) {
  return ncclSystemError;
}
ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t*) { return ncclSystemError; }
ncclResult_t ncclCommAbort(ncclComm_t) { return ncclSystemError; }
ncclResult_t ncclCommCount(ncclComm_t, int*) { return ncclSystemError; }
ncclResult_t ncclCommUserRank(ncclComm_t, int*) { return ncclSystemError; }
ncclResult_t ncclCommCuDevice(ncclComm_t, int*) { return ncclSystemError; }
ncclResult_t ncclGroupStart() { return ncclSystemError; }
ncclResult_t ncclGroupEnd() { return ncclSystemError; }
ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                           cudaStream_t) {
  return ncclSystemError;
}

int main() {
  rankmeter_options_t options;
  rankmeter_options_init(&options, sizeof options);
  rankmeter_logger_t* log = nullptr;
  auto* comm = reinterpret_cast<ncclComm_t>(&options);
  const rankmeter_status_t status = rankmeter_open(&options, rankmeter_nccl(comm), &log);
  std::puts(rankmeter_error_message());
  return status == RANKMETER_FAILURE ? 0 : 1;
}
