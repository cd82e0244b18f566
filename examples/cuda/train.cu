// A data-parallel trainer that has only CUDA and NCCL, and logs through the C interface. It fits a
// logistic regression to random points, with one process for each GPU of this machine.
//
//   nvcc train.cu -o train -lnccl $(pkg-config --cflags --libs rankmeter)
//   ./train runs/cuda 4
#include <cuda_runtime.h>
#include <nccl.h>
#include <rankmeter/rankmeter.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>

constexpr int features = 16;
constexpr int batch = 128;  // On each rank.
constexpr int steps = 200;
constexpr float learning_rate = 0.5F;

// All that a rank keeps on its GPU.
struct State {
  float weights[features];
  float gradient[features];
  float points[batch][features];
  float errors[batch];
  float losses[batch];
  bool correct[batch];
};

struct Step {
  State* state;
  int number;
  int rank;
  int ranks;
};

// From -1 to 1, by the finaliser of MurmurHash3.
__device__ float noise(unsigned seed) {
  seed = (seed ^ seed >> 16U) * 0x85ebca6bU;
  seed = (seed ^ seed >> 13U) * 0xc2b2ae35U;
  return static_cast<float>(seed ^ seed >> 16U) * 0x1p-31F - 1;
}

// Each thread draws a point, labels it by a hidden plane, and scores the model on it.
__global__ void forward(Step step) {
  State& state = *step.state;
  const unsigned i = threadIdx.x;
  const unsigned sample = (step.number * step.ranks + step.rank) * batch + i;
  float truth = 0;
  float logit = 0;
  for (unsigned j = 0; j < features; ++j) {
    const float x = state.points[i][j] = noise(sample * features + j);
    truth += noise(j) * x;
    logit += state.weights[j] * x;
  }
  const float sign = truth > 0 ? 1.0F : -1.0F;
  state.errors[i] = -sign / (1 + expf(sign * logit));
  state.losses[i] = log1pf(expf(-sign * logit));
  state.correct[i] = sign * logit > 0;
}

// Here and in `update`, each thread has one weight.
__global__ void backward(Step step) {
  State& state = *step.state;
  float sum = 0;
  for (int i = 0; i < batch; ++i) sum += state.errors[i] * state.points[i][threadIdx.x];
  state.gradient[threadIdx.x] = sum / static_cast<float>(batch * step.ranks);
}

__global__ void update(Step step) {
  step.state->weights[threadIdx.x] -= learning_rate * step.state->gradient[threadIdx.x];
}

namespace {

[[noreturn]] void fail(const char* message) {
  std::fprintf(stderr, "train: %s\n", message);
  std::exit(1);
}
void check(cudaError_t result) {
  if (result != cudaSuccess) fail(cudaGetErrorString(result));
}
void check(ncclResult_t result) {
  if (result != ncclSuccess) fail(ncclGetErrorString(result));
}
void check(rankmeter_status_t result) {
  if (result != RANKMETER_OK) fail(rankmeter_error_message());
}

void launch(void (*kernel)(Step), unsigned threads, Step step, cudaStream_t stream) {
  const cudaLaunchConfig_t config{1, threads, 0, stream, nullptr, 0};
  check(cudaLaunchKernelEx(&config, kernel, step));
}

void train(const char* dir, ncclComm_t comm, int rank, int ranks) {
  cudaStream_t stream = nullptr;
  State* state = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaMalloc(&state, sizeof *state));
  check(cudaMemsetAsync(state, 0, sizeof *state, stream));
  const auto floats = [&](const float* data, size_t count) {
    return rankmeter_device_view(data, RANKMETER_FLOAT32, count, stream);
  };
  const rankmeter_value_t one = rankmeter_number(1);

  rankmeter_options_t options;
  rankmeter_options_init(&options, sizeof options);
  options.dir = dir;
  options.every = 20;
  options.total_steps = steps;
  options.histograms_every = 100;
  rankmeter_logger_t* log = nullptr;
  check(rankmeter_open(&options, rankmeter_nccl(comm), &log));
  rankmeter_meter_t* loss = nullptr;
  check(rankmeter_meter(log, "train/loss", nullptr, &loss));

  for (Step step{state, 1, rank, ranks}; step.number <= steps; ++step.number) {
    rankmeter_timer_t* timer = nullptr;
    check(rankmeter_device_timer(log, "time/compute", stream, &timer));
    launch(forward, batch, step, stream);
    launch(backward, features, step, stream);
    check(rankmeter_timer_stop(timer));
    check(ncclAllReduce(state->gradient, state->gradient, features, ncclFloat, ncclSum, comm,
                        stream));
    launch(update, features, step, stream);

    check(rankmeter_meter_write(loss, floats(state->losses, batch), one));
    check(rankmeter_write(log, "train/accuracy",
                          rankmeter_device_view(state->correct, RANKMETER_BOOLEAN, batch, stream),
                          one));
    if (rankmeter_histograms_due(log, step.number)) {
      // Every rank has the same weights, so the primary's stand for all.
      check(rankmeter_histogram(log, "weights", floats(state->weights, features), step.number,
                                false));
    }
    check(rankmeter_step(log, step.number, stream, nullptr));
  }

  check(rankmeter_close(log));
  rankmeter_free(log);
  check(cudaFree(state));
  check(cudaStreamDestroy(stream));
}

// Rank 0 puts a copy of NCCL's identifier into the pipe for each rank.
void run_rank(const char* dir, int rank, int ranks, const int* ends) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus < ranks) fail("each rank needs a GPU");
  check(cudaSetDevice(rank));
  ncclUniqueId id;
  if (rank == 0) check(ncclGetUniqueId(&id));
  for (int i = 0; rank == 0 && i < ranks; ++i) {
    if (write(ends[1], &id, sizeof id) != sizeof id) fail("cannot write to the pipe");
  }
  if (read(ends[0], &id, sizeof id) != sizeof id) fail("cannot read from the pipe");
  ncclComm_t comm = nullptr;
  check(ncclCommInitRank(&comm, ranks, id, rank));
  train(dir, comm, rank, ranks);
  check(ncclCommDestroy(comm));
}

}  // namespace

int main(int argc, char** argv) {
  const int ranks = argc == 3 ? std::atoi(argv[2]) : 0;
  if (ranks < 1 || ranks > 64) fail("usage: train DIR RANKS, with 1 to 64 ranks");
  int ends[2];
  if (pipe(ends) != 0) fail("cannot make a pipe");

  std::set<pid_t> running;
  bool failed = false;
  for (int rank = 0; rank < ranks && !failed; ++rank) {
    const pid_t child = fork();  // Before any CUDA call, as CUDA requires.
    if (child == 0) return run_rank(argv[1], rank, ranks, ends), 0;
    failed = child < 0;
    if (!failed) running.insert(child);
  }
  // When one rank has failed, the others would wait for it.
  for (int status = 0; !failed && !running.empty(); failed = status != 0) {
    running.erase(wait(&status));
  }
  for (const pid_t child : running) kill(child, SIGTERM);
  return failed ? 1 : 0;
}
