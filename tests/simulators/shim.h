// Enough of CUDA to run generated kernels on the host. Each thread of a block is a coroutine that runs until its
// next barrier. A warp runs as far as it can before the next begins, and blocks take turns at running their threads
// forwards and backwards, so a missing barrier shows.
#include <cmath>
#include <cstring>
#include <functional>
#include <ucontext.h>
#include <vector>
using std::atan2, std::cos, std::exp, std::floor, std::log, std::pow, std::sin, std::sqrt;

#define __device__
#define __global__
#define __forceinline__ inline
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __builtin_assume(...)

static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static ucontext_t scheduler, threads[1024];
static std::function<void()> body;
static enum Wait { WARP, BLOCK, FINISHED } waits[1024];
extern "C" { long long barriers; }  // that whole blocks have met

static void wait_for(Wait what) {
  waits[threadIdx.x] = what;
  swapcontext(&threads[threadIdx.x], &scheduler);
}
static void __syncthreads() { wait_for(BLOCK); }
static void __syncwarp() { wait_for(WARP); }
template <class T> T __shfl_xor_sync(unsigned, T value, int mask, int) {
  static T offered[2][1024];  // by turns, so that one wait is enough
  static bool turns[1024];
  T* now = offered[turns[threadIdx.x] ^= 1];
  now[threadIdx.x] = value;
  __syncwarp();
  return now[threadIdx.x ^ mask];
}
template <class T> T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }
static int atomicMin(int* at, int value) { int old = *at; if (value < old) *at = value; return old; }
static int __float_as_int(float x) { int i; memcpy(&i, &x, 4); return i; }
static float __int_as_float(int i) { float x; memcpy(&x, &i, 4); return x; }

// Returns whether the threads of every warp, and of every block, always waited for the same thing.
static bool launch(unsigned blocks, unsigned count, std::function<void()> kernel) {
  static unsigned turn;
  static std::vector<char> stacks(count << 15);
  body = kernel;
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x, ++turn) {
    for (unsigned t = 0; t < count; ++t) {
      getcontext(&threads[t]);
      threads[t].uc_stack.ss_sp = &stacks[t << 15];
      threads[t].uc_stack.ss_size = 1 << 15;
      makecontext(&threads[t], [] { body(); wait_for(FINISHED); }, 0);
    }
    do {
      for (unsigned first = 0; first < count; first += 32) do {
        for (unsigned t = first; t < first + 32; ++t) {
          threadIdx.x = turn % 2 ? count - 1 - t : t;
          swapcontext(&scheduler, &threads[threadIdx.x]);
        }
        for (unsigned t = 0; t < 32; ++t) if (waits[threadIdx.x ^ t] != waits[threadIdx.x]) return false;
      } while (waits[threadIdx.x] == WARP);
      for (unsigned t = 0; t < count; ++t) if (waits[t] != waits[0]) return false;
      barriers += waits[0] == BLOCK;
    } while (waits[0] == BLOCK);
  }
  return true;
}
