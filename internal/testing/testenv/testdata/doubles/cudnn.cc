// The double of cuDNN. Its heuristic puts an algorithm that would not repeat its results first, and has none for filters
// that are 4 wide. GYRE_DOUBLE_WRONG=cuDNN doubles its results, and GYRE_DOUBLE_CUDNN_CUDA sets the CUDA that it is for.

#include <cudnn.h>

#include "machine.h"
#include "values.h"

struct Shape {
  cudnnDataType_t type;
  int n, c, h, w;

  size_t count() const { return (size_t)n * c * h * w; }
  size_t bytes() const { return count() * (type == CUDNN_DATA_FLOAT ? 4 : 2); }
  Values values(const void *at) const { return REQUIRE((size_t)at % 16 == 0), Values{doubleResolve(at, bytes()), type == CUDNN_DATA_FLOAT ? Float32 : Bfloat16}; }
};

struct cudnnContext {
  cudaStream_t stream = nullptr;
};
struct cudnnTensorStruct : Shape {};
struct cudnnFilterStruct : Shape {};
struct cudnnConvolutionStruct {
  int padding, stride, groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

const size_t workspaceBytes = 4096;
const cudnnStatus_t done = CUDNN_STATUS_SUCCESS;

size_t cudnnGetCudartVersion() { return getenv("GYRE_DOUBLE_CUDNN_CUDA") ? atoi(getenv("GYRE_DOUBLE_CUDNN_CUDA")) : 12090; }
const char *cudnnGetErrorString(cudnnStatus_t) { return "an error"; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return handle->stream = stream, done; }

#define OBJECT(kind, type)                                                                       \
  cudnnStatus_t cudnnCreate##kind(type **made) { return doubleOwn(1), *made = new type{}, done; } \
  cudnnStatus_t cudnnDestroy##kind(type *made) { return doubleOwn(-1), delete made, done; }
OBJECT(, cudnnContext)
OBJECT(TensorDescriptor, cudnnTensorStruct)
OBJECT(FilterDescriptor, cudnnFilterStruct)
OBJECT(ConvolutionDescriptor, cudnnConvolutionStruct)

static cudnnStatus_t describe(Shape &shape, cudnnTensorFormat_t format, Shape as) {
  return REQUIRE(format == CUDNN_TENSOR_NHWC && (as.type == CUDNN_DATA_FLOAT || as.type == CUDNN_DATA_BFLOAT16)), shape = as, done;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t of, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w) {
  return describe(*of, format, {type, n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t of, cudnnDataType_t type, cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return describe(*of, format, {type, k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t of, int padH, int padW, int u, int v, int dilationH, int dilationW, cudnnConvolutionMode_t mode, cudnnDataType_t sums) {
  REQUIRE(padH == padW && u == v && dilationH == 1 && dilationW == 1 && mode == CUDNN_CROSS_CORRELATION && sums == CUDNN_DATA_FLOAT);
  return of->padding = padH, of->stride = u, done;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t of, int groups) { return of->groups = groups, done; }
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t of, cudnnMathType_t math) { return of->math = math, done; }

template <class Candidate> cudnnStatus_t suggest(const Shape &filters, int wanted, int *found, Candidate *out) {
  using Algorithm = decltype(out->algo);
  static_assert(sizeof *out == 48 && offsetof(Candidate, determinism) == 24 && CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED == 4004);
  REQUIRE(wanted >= 3);
  out[0] = {Algorithm(0), done, 0, 0, CUDNN_NON_DETERMINISTIC, CUDNN_DEFAULT_MATH};
  out[1] = {Algorithm(2), CUDNN_STATUS_NOT_SUPPORTED, 0, 0, CUDNN_DETERMINISTIC, CUDNN_DEFAULT_MATH};
  out[2] = {Algorithm(1), done, 0, 0, CUDNN_DETERMINISTIC, CUDNN_DEFAULT_MATH};
  return *found = filters.w == 4 ? 2 : 3, done;
}

// convolve computes one of the images, the filters and the results, by its index, from the other two.
static cudnnStatus_t convolve(cudnnHandle_t handle, int wanted, cudnnConvolutionStruct c, Shape x, const void *X, Shape w, const void *W, Shape y, const void *Y,
                              const void *alpha, const void *beta, int algorithm, void *workspace, size_t bytes) {
  REQUIRE(*(float *)alpha == 1 && *(float *)beta == 0 && algorithm == 1 && bytes >= workspaceBytes && x.type == w.type && x.type == y.type);
  REQUIRE(x.n == y.n && y.c == w.n && x.c == w.c * c.groups && y.h == (x.h + 2 * c.padding - w.h) / c.stride + 1 && y.w == (x.w + 2 * c.padding - w.w) / c.stride + 1);
  const float factor = setting("GYRE_DOUBLE_WRONG") == "cuDNN" ? 2 : 1;
  doubleEnqueue(handle->stream, [=] {
    doubleResolve(workspace, bytes);
    const Shape shapes[] = {x, w, y};
    const Values given[] = {x.values(X), w.values(W), y.values(Y)};
    std::vector<float> all[3];
    for (int i = 0; i < 3; i++) {
      all[i].resize(shapes[i].count());
      for (size_t j = 0; i != wanted && j < all[i].size(); j++)
        all[i][j] = given[i].get(j, c.math != CUDNN_FMA_MATH);
    }
    for (size_t out = 0; out < y.count(); out++) {
      const int filter = out % y.c, pixel = out / y.c, first = filter / (y.c / c.groups) * w.c;
      for (int tap = 0; tap < w.h * w.w; tap++) {
        const int row = pixel / y.w % y.h * c.stride + tap / w.w - c.padding, col = pixel % y.w * c.stride + tap % w.w - c.padding;
        if (row < 0 || row >= x.h || col < 0 || col >= x.w)
          continue;
        float *in = &all[0][((pixel / y.w / y.h * x.h + row) * x.w + col) * x.c + first], *weights = &all[1][(filter * w.h * w.w + tap) * w.c], &result = all[2][out];
        for (int i = 0; i < w.c; i++)
          wanted == 0 ? in[i] += weights[i] * result : wanted == 1 ? weights[i] += in[i] * result : result += in[i] * weights[i];
      }
    }
    for (size_t j = 0; j < all[wanted].size(); j++)
      given[wanted].set(j, factor * all[wanted][j]);
    doubleCount("cuDNN", x.bytes() + w.bytes() + y.bytes(), 2 * y.count() * w.c * w.h * w.w);
    return true;
  });
  return done;
}

// A direction has two operands, a and b, and gives out. All three are among x, w and y.
#define DIRECTION(name, brief, wanted, A, a, B, b, Out, out)                                                                                           \
  cudnnStatus_t cudnnGetConvolution##name##Algorithm_v7(cudnnHandle_t, A a, B b, cudnnConvolutionDescriptor_t, Out out, int most, int *found,          \
                                                        cudnnConvolution##brief##AlgoPerf_t *candidates) {                                             \
    return suggest(*w, most, found, candidates);                                                                                                       \
  }                                                                                                                                                    \
  cudnnStatus_t cudnnGetConvolution##name##WorkspaceSize(cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t, Out, cudnnConvolution##brief##Algo_t,      \
                                                         size_t *bytes) {                                                                              \
    return *bytes = workspaceBytes, done;                                                                                                              \
  }                                                                                                                                                    \
  cudnnStatus_t cudnnConvolution##name(cudnnHandle_t handle, const void *alpha, A a, const void *a##At, B b, const void *b##At,                        \
                                       cudnnConvolutionDescriptor_t c, cudnnConvolution##brief##Algo_t algorithm, void *workspace, size_t bytes,       \
                                       const void *beta, Out out, void *out##At) {                                                                     \
    return convolve(handle, wanted, *c, *x, xAt, *w, wAt, *y, yAt, alpha, beta, algorithm, workspace, bytes);                                          \
  }
DIRECTION(Forward, Fwd, 2, cudnnTensorDescriptor_t, x, cudnnFilterDescriptor_t, w, cudnnTensorDescriptor_t, y)
DIRECTION(BackwardData, BwdData, 0, cudnnFilterDescriptor_t, w, cudnnTensorDescriptor_t, y, cudnnTensorDescriptor_t, x)
DIRECTION(BackwardFilter, BwdFilter, 1, cudnnTensorDescriptor_t, x, cudnnTensorDescriptor_t, y, cudnnFilterDescriptor_t, w)
