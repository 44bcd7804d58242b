// The team primitives on CUDA. A team is a block of ROWS x COLUMNS threads, which cuda.py defines.
#define LANES (ROWS * COLUMNS)
#define WARPS (LANES / 32)
#define PRIMITIVE __device__ __forceinline__

struct pm_add { template <class T> PRIMITIVE T operator()(T a, T b) const { return a + b; } };
struct pm_min { template <class T> PRIMITIVE T operator()(T a, T b) const { return b < a ? b : a; } };
struct pm_max { template <class T> PRIMITIVE T operator()(T a, T b) const { return b > a ? b : a; } };

template <class T> PRIMITIVE T pm_abs(T a) { return a < 0 ? -a : a; }
PRIMITIVE float pm_abs(float a) { return fabsf(a); }
PRIMITIVE double pm_abs(double a) { return fabs(a); }
template <class T> PRIMITIVE T pm_lshift(T a, T b) { return (unsigned long long)a << b; }
PRIMITIVE long long pm_wrapping_product(long long a, long long b) { return (unsigned long long)a * b; }

PRIMITIVE int pm_pair(int low, int high) { return (low & 0xffff) | (unsigned)high << 16; }
PRIMITIVE int pm_pair_difference(int a, int b) { return pm_pair((short)a - (short)b, (a >> 16) - (b >> 16)); }
PRIMITIVE int pm_pair_dot(int a, int b) { return (short)a * (short)b + (a >> 16) * (b >> 16); }

PRIMITIVE void pm_barrier() { if (WARPS > 1) __syncthreads(); else __syncwarp(); }

template <class Combine, class T> PRIMITIVE T pm_in_warp(Combine combine, T value) {
  for (int step = 16; step; step /= 2) value = combine(value, __shfl_xor_sync(0xffffffffu, value, step, 32));
  return value;
}
#if __CUDA_ARCH__ >= 800
PRIMITIVE int pm_in_warp(pm_add, int value) { return __reduce_add_sync(0xffffffffu, value); }
PRIMITIVE int pm_in_warp(pm_min, int value) { return __reduce_min_sync(0xffffffffu, value); }
PRIMITIVE int pm_in_warp(pm_max, int value) { return __reduce_max_sync(0xffffffffu, value); }
#endif

template <class Combine, class T> PRIMITIVE T pm_over_warps(const T* results) {
  T value = results[0];
  for (int warp = 1; warp < WARPS; ++warp) value = Combine()(value, results[warp]);
  return value;
}

// Any number of values share two barriers. Every lane combines the warps in the same order, so all get the same bits.
template <class Combine, class... T> PRIMITIVE void pm_reduce(T&... values) {
  ((values = pm_in_warp(Combine(), values)), ...);
  pm_barrier();
  if constexpr (WARPS > 1) {
    __shared__ __align__(16) char results[sizeof...(T)][8 * WARPS];
    int written = 0, read = 0;
    if (threadIdx.x % 32 == 0) ((((T*)results[written++])[threadIdx.x / 32] = values), ...);
    __syncthreads();
    ((values = pm_over_warps<Combine>((T*)results[read++])), ...);
  }
}

PRIMITIVE int pm_atomic_add(int* total, int value) { return atomicAdd(total, value); }

// Shared memory has no native 64-bit addition, so add the halves and pass the carry on.
PRIMITIVE int pm_atomic_add(long long* total, long long value) {
  unsigned* halves = (unsigned*)total;
  unsigned low = (unsigned)value, before = atomicAdd(halves, low);
  return atomicAdd(halves + 1, (unsigned)(value >> 32) + (before + low < low));
}

template <class T> PRIMITIVE void pm_transpose(const T* source, int source_stride, T* target, int target_stride) {
  for (int e = threadIdx.x; e < 256; e += LANES)
    target[(e >> 4) * target_stride + (e & 15)] = source[(e & 15) * source_stride + (e >> 4)];
}

// The team's next task: the one after the last that any team has taken.
PRIMITIVE long long pm_next_task(unsigned long long* taken) {
  __shared__ long long task;
  pm_barrier();
  if (threadIdx.x == 0) task = atomicAdd(taken, 1ULL);
  pm_barrier();
  return task;
}
