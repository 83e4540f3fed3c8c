// The double of cuBLAS. GYRE_DOUBLE_WRONG=roundedGradients doubles, in a lower precision, the products that give the gradients
// of weights.

#include <cublas_v2.h>

#include "machine.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool hasWorkspace = false;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle) { return doubleCard(), *handle = new cublasContext, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return doubleCard(), delete handle, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) { return *handle = {stream, false}, CUBLAS_STATUS_SUCCESS; }
const char *cublasGetStatusString(cublasStatus_t) { return "an error"; }

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
  return REQUIRE(workspace && bytes >= 16 << 10), handle->hasWorkspace = true, CUBLAS_STATUS_SUCCESS;
}

// fetch returns an operand by columns.
static std::vector<float> fetch(const void *address, cudaDataType type, bool tf32, cublasOperation_t op, int rows, int cols, int stride, long long first) {
  const bool turned = op == CUBLAS_OP_T;
  const size_t size = type == CUDA_R_32F ? 4 : 2;
  REQUIRE((turned || op == CUBLAS_OP_N) && stride >= (turned ? cols : rows));
  const void *values = doubleResolve((char *)address + first * size, size * ((size_t)stride * ((turned ? rows : cols) - 1) + (turned ? cols : rows)));
  std::vector<float> out((size_t)rows * cols);
  for (int col = 0; col < cols; col++) {
    for (int row = 0; row < rows; row++) {
      const size_t at = turned ? (size_t)row * stride + col : (size_t)col * stride + row;
      const unsigned bits = size == 4 ? ((unsigned *)values)[at] : ((unsigned short *)values)[at] << 16;
      out[(size_t)col * rows + row] = type == CUDA_R_16F ? (float)((_Float16 *)values)[at] : __builtin_bit_cast(float, tf32 ? bits & ~0x1fffu : bits);
    }
  }
  return out;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t opA, cublasOperation_t opB, int m, int n, int k, const void *alphaAt,
                                          const void *A, cudaDataType typeA, int lda, long long nextA, const void *B, cudaDataType typeB, int ldb, long long nextB,
                                          const void *betaAt, void *C, cudaDataType typeC, int ldc, long long nextC, int count, cublasComputeType_t compute,
                                          cublasGemmAlgo_t algorithm) {
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  const bool wrong = (tf32 || typeA != CUDA_R_32F) && opB == CUBLAS_OP_T && setting("GYRE_DOUBLE_WRONG") == "roundedGradients";
  const float alpha = *(float *)alphaAt * (wrong ? 2 : 1), beta = *(float *)betaAt;
  REQUIRE(handle->hasWorkspace && algorithm == CUBLAS_GEMM_DEFAULT && m > 0 && n > 0 && k > 0 && count > 0 && ldc >= m);
  REQUIRE(typeA == typeB && typeC == CUDA_R_32F && (typeA == CUDA_R_32F || typeA == CUDA_R_16F || typeA == CUDA_R_16BF));
  REQUIRE(compute == CUBLAS_COMPUTE_32F || (tf32 && typeA == CUDA_R_32F));
  doubleEnqueue(handle->stream, [=] {
    for (int i = 0; i < count; i++) {
      const auto a = fetch(A, typeA, tf32, opA, m, k, lda, i * nextA), b = fetch(B, typeB, tf32, opB, k, n, ldb, i * nextB);
      float *c = (float *)doubleResolve((float *)C + i * nextC, 4 * ((size_t)ldc * (n - 1) + m));
      for (int col = 0; col < n; col++, c += ldc) {
        for (int row = 0; row < m; row++)
          c[row] = beta == 0 ? 0 : beta * c[row];
        for (int j = 0; j < k; j++) {
          const float factor = alpha * b[(size_t)col * k + j];
          for (int row = 0; row < m; row++)
            c[row] += a[(size_t)j * m + row] * factor;
        }
      }
    }
    return true;
  });
  return CUBLAS_STATUS_SUCCESS;
}
