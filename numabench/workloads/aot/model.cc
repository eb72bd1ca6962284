// A C interface to the class that saved_model_cli generates, for ctypes.
#define EIGEN_USE_THREADS
#include "unsupported/Eigen/CXX11/Tensor"

#include "model.h"

namespace {
struct Running {
  explicit Running(int threads) : pool(threads), device(&pool, threads) {
    model.set_thread_pool(&device);
  }
  Eigen::ThreadPool pool;
  Eigen::ThreadPoolDevice device;
  Model model;
};
Running* running;
}  // namespace

extern "C" {
void start(int threads) { running = new Running(threads); }

bool step() { return running->model.Run(); }

// Negative for an input that the model does not read.
int input_index(const char* name) { return running->model.LookupArgIndex(name); }

// The model reads the caller's buffer, which has to be aligned to 64 bytes.
void set_input(int index, const void* data) { running->model.set_arg_data(index, data); }

void* output(const char* name) {
  return running->model.result_data(running->model.LookupResultIndex(name));
}
}
