#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(256) name(__VA_ARGS__)
#define RUN_KERNEL KERNEL
#define WARP_KERNEL KERNEL
#define BLOCK_KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(1024) name(__VA_ARGS__)
// UPDATED marks a parameter that a kernel both reads and writes, for the count of its bytes.
#define UPDATED

#define HELPER static __device__ __forceinline__

// EACH declares a KERNEL's item, and EACH_WARP a WARP_KERNEL's, with the thread's lane.
#define EACH(i)                                             \
  if (blockIdx.x * blockDim.x + threadIdx.x >= (unsigned)n) \
    return;                                                 \
  const int i = blockIdx.x * blockDim.x + threadIdx.x
#define EACH_WARP(i)                                                    \
  if (blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32 >= (unsigned)n) \
    return;                                                             \
  const int i = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32
// LANES shares a loop among the lanes of a warp, and THREADS among the threads of a BLOCK_KERNEL.
#define LANES(j, count) for (int j = lane; j < (count); j += 32)
#define THREADS(j, count) for (int j = threadIdx.x; j < (count); j += 1024)

typedef unsigned long long u64;
typedef unsigned short u16;

// Pass has what changes between the replays of a graph. Rows past the data's repeat its last. A packed pass has so many
// sequences, perRow of them in a row. In generation, caches has the address of each one's KV cache.
struct Pass {
  u64 step;
  int offset;
  int rows;
  int total;
  int sequences;
  int perRow;
  float weight;
  float lossScale;
  u64 caches[32];
};

// Token places one in its sequence, which lies from first to end-1 and has past earlier tokens in its KV cache. Padding
// lies beyond its sequence's end.
struct Token {
  int sequence;
  int first;
  int end;
  int past;
};

// Totals are what a pass reports. badToken has one more than the row of an id, and under it the id as a float.
struct Totals {
  double correct;
  double targets;
  double weight;
  u64 counted;
  u64 badToken;
};

// View lists places by nested loops, outermost first.
struct View {
  int axes;
  int length[8];
  int stride[8];
};

// Window slides over images whose channels lie side by side.
struct Window {
  int height;
  int width;
  int channels;
  int kernelHeight;
  int kernelWidth;
  int stride;
  int padding;
  int outHeight;
  int outWidth;
};

const unsigned allLanes = 0xffffffff;

template <class T> HELPER T warpSum(T x) {
  for (int distance = 16; distance > 0; distance /= 2)
    x += __shfl_xor_sync(allLanes, x, distance);
  return x;
}

// larger keeps a NaN, as fmaxf does not.
HELPER float larger(float a, float b) { return a < b || b != b ? b : a; }

HELPER float warpMax(float x) {
  for (int distance = 16; distance > 0; distance /= 2)
    x = larger(x, __shfl_xor_sync(allLanes, x, distance));
  return x;
}

__shared__ double sharedByWarps[32];

// acrossBlock applies a warp's reduction to the threads of a BLOCK_KERNEL, and gives all of them the result.
template <class T, class Reduce> HELPER T acrossBlock(T x, Reduce reduce) {
  T *ofWarps = (T *)sharedByWarps;
  x = reduce(x);
  __syncthreads();
  if (threadIdx.x % 32 == 0)
    ofWarps[threadIdx.x / 32] = x;
  __syncthreads();
  return reduce(ofWarps[threadIdx.x % 32]);
}

template <class T> HELPER T blockSum(T x) { return acrossBlock(x, warpSum<T>); }

// tokenAt looks a token up in a packed pass. Without tokens, all sequences have one length.
HELPER Token tokenAt(const Token *tokens, int i, int length) {
  return tokens ? tokens[i] : Token{i / length, i / length * length, (i / length + 1) * length, 0};
}
