// The controls of emulator.hpp under C names, for ctypes.
#include "emulator/emulator.hpp"

using namespace rankmeter::emulator;

extern "C" {

Gate* emulator_close_gate(cudaStream_t stream) { return new Gate(stream); }
void emulator_open_gate(Gate* gate) { delete gate; }

std::int64_t emulator_thread_calls() { return thread_calls(); }
std::int64_t emulator_thread_blocking_calls() { return thread_counters().blocking_calls; }
std::int64_t emulator_thread_launches() { return thread_counters().launches; }
std::int64_t emulator_full_queues() { return counters().full_queues; }
int emulator_has_context(int device) { return has_context(device) ? 1 : 0; }

void emulator_set_queue_depth(int operations) { set_queue_depth(operations); }
void emulator_set_launch_error(cudaError_t error) { set_launch_error(error); }
void emulator_set_driver_version(int version) { set_driver_version(version); }
void emulator_set_nccl_fault(int fault) { set_nccl_fault(static_cast<NcclFault>(fault)); }
}
