// The team primitives on CUDA. A team is a block of ROWS x COLUMNS threads, which cuda.py defines.
#define LANES (ROWS * COLUMNS)

__device__ inline int pm_lane() { return threadIdx.x; }
__device__ inline int pm_row() { return threadIdx.x / COLUMNS; }
__device__ inline int pm_column() { return threadIdx.x % COLUMNS; }

template <class T> __device__ inline T pm_add(T a, T b) { return a + b; }
template <class T> __device__ inline T pm_min(T a, T b) { return a < b ? a : b; }
template <class T> __device__ inline T pm_max(T a, T b) { return a > b ? a : b; }
template <class T> __device__ inline T pm_abs(T a) { return a < 0 ? -a : a; }

// What the transpiler writes for Python's //.
template <class T> __device__ inline T _floor_divide(T a, T b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

// Every lane combines the warps' results in the same order, so all get the same bits.
template <class T, T combine(T, T)> __device__ inline T pm_reduce(T value) {
  __shared__ T warps[LANES / 32];
  for (int step = 16; step; step /= 2) value = combine(value, __shfl_xor_sync(0xffffffffu, value, step, 32));
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = warps[0];
  for (int warp = 1; warp < LANES / 32; ++warp) value = combine(value, warps[warp]);
  return value;
}

__device__ inline void pm_atomic_add(int* total, int value) { atomicAdd(total, value); }

// Shared memory has no native 64-bit addition, so add the halves and pass the carry on.
__device__ inline void pm_atomic_add(long long* total, long long value) {
  unsigned* halves = (unsigned*)total;
  unsigned low = (unsigned)value, before = atomicAdd(halves, low);
  atomicAdd(halves + 1, (unsigned)(value >> 32) + (before + low < low));
}
