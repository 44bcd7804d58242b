// Enough of CUDA to run generated kernels on the host. Each thread of a block is a coroutine that runs until its
// next barrier. Blocks take turns at running their threads forwards and backwards, so a missing barrier shows.
#include <cmath>
#include <cstring>
#include <functional>
#include <ucontext.h>
#include <vector>
using std::log, std::sqrt;

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static ucontext_t scheduler, threads[1024];
static std::function<void()> body;
static unsigned finished;

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }
template <class T> T __shfl_xor_sync(unsigned, T value, int mask, int) {
  static T offered[1024];
  offered[threadIdx.x] = value;
  __syncthreads();
  value = offered[threadIdx.x ^ mask];
  __syncthreads();
  return value;
}
template <class T> T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }
static int atomicMin(int* at, int value) { int old = *at; if (value < old) *at = value; return old; }
static int __float_as_int(float x) { int i; memcpy(&i, &x, 4); return i; }
static float __int_as_float(int i) { float x; memcpy(&x, &i, 4); return x; }

// Returns whether every thread met the same number of barriers.
static bool launch(unsigned blocks, unsigned count, std::function<void()> kernel) {
  static unsigned turn;
  std::vector<char> stacks(count << 16);
  body = kernel;
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x, ++turn) {
    for (unsigned t = 0; t < count; ++t) {
      getcontext(&threads[t]);
      threads[t].uc_stack.ss_sp = &stacks[t << 16];
      threads[t].uc_stack.ss_size = 1 << 16;
      threads[t].uc_link = &scheduler;
      makecontext(&threads[t], [] { body(); ++finished; }, 0);
    }
    for (finished = 0; !finished;)
      for (unsigned t = 0; t < count; ++t) {
        threadIdx.x = turn % 2 ? count - 1 - t : t;
        swapcontext(&scheduler, &threads[threadIdx.x]);
      }
    if (finished != count) return false;
  }
  return true;
}
