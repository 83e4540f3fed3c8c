// The double of cuBLASLt. Like the real one, it has an epilogue only if all matrices are of one type, and then only if they
// are aligned. GYRE_DOUBLE_WRONG=roundedGradients doubles, in a lower precision, the products that give the gradients of
// weights.

#include <cublasLt.h>

#include "machine.h"
#include "values.h"

struct Desc {
  cublasComputeType_t compute;
  int turnA = CUBLAS_OP_N, turnB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr;
};

struct Layout {
  cudaDataType type;
  int64_t rows, cols, stride, next = 0;
  int32_t batch = 1;

  size_t size() const { return type == CUDA_R_32F ? 4 : 2; }
  Format format() const { return type == CUDA_R_32F ? Float32 : type == CUDA_R_16F ? Float16 : Bfloat16; }
  Values values(const void *at, int i) const {
    return {doubleResolve((char *)at + i * next * size(), size() * (stride * (cols - 1) + rows)), format()};
  }
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t reduction = CUBLASLT_REDUCTION_SCHEME_MASK, alignments[4] = {256, 256, 256, 256};
};

template <class T> cublasStatus_t set(T &field, const void *value, size_t size) {
  return REQUIRE(size == sizeof field), field = *(T *)value, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) { return doubleCard(), doubleOwn(1), *handle = (cublasLtHandle_t) new char, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return doubleOwn(-1), delete (char *)handle, CUBLAS_STATUS_SUCCESS; }
const char *cublasLtGetStatusString(cublasStatus_t) { return "an error"; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *desc, cublasComputeType_t compute, cudaDataType_t scale) {
  REQUIRE(scale == CUDA_R_32F && (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32));
  return doubleOwn(1), *desc = (cublasLtMatmulDesc_t) new Desc{compute}, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t desc) { return doubleOwn(-1), delete (Desc *)desc, CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t of, cublasLtMatmulDescAttributes_t attribute, const void *value, size_t size) {
  Desc &desc = *(Desc *)of;
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA || attribute == CUBLASLT_MATMUL_DESC_TRANSB)
    return set(attribute == CUBLASLT_MATMUL_DESC_TRANSA ? desc.turnA : desc.turnB, value, size);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE)
    return set(desc.epilogue, value, size);
  return REQUIRE(attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER), set(desc.bias, value, size);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows, uint64_t cols, int64_t stride) {
  REQUIRE((type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF) && rows > 0 && cols > 0 && stride >= (int64_t)rows);
  return doubleOwn(1), *layout = (cublasLtMatrixLayout_t) new Layout{type, (int64_t)rows, (int64_t)cols, stride}, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return doubleOwn(-1), delete (Layout *)layout, CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t of, cublasLtMatrixLayoutAttribute_t attribute, const void *value, size_t size) {
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return set(((Layout *)of)->batch, value, size);
  return REQUIRE(attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), set(((Layout *)of)->next, value, size);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *made) {
  return doubleOwn(1), *made = (cublasLtMatmulPreference_t) new Preference, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t of) { return doubleOwn(-1), delete (Preference *)of, CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t of, cublasLtMatmulPreferenceAttributes_t attribute, const void *value, size_t size) {
  Preference &preference = *(Preference *)of;
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return set(preference.workspace, value, size);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return set(preference.reduction, value, size);
  REQUIRE(attribute >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES && attribute <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
  return set(preference.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, size);
}

// The algorithm that it gives is the preference itself, which a product must then live up to.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t of, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t wishes, int wanted, cublasLtMatmulHeuristicResult_t results[], int *found) {
  const Preference &preference = *(Preference *)wishes;
  static_assert(sizeof *results == 96 && sizeof preference <= sizeof results->algo);
  REQUIRE(wanted == 1 && preference.reduction == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  if (((Desc *)of)->epilogue != CUBLASLT_EPILOGUE_DEFAULT && (((Layout *)a)->type != ((Layout *)d)->type || preference.alignments[3] < 4))
    return *found = 0, CUBLAS_STATUS_NOT_SUPPORTED;
  *results = {.workspaceSize = preference.workspace}, memcpy(&results->algo, &preference, sizeof preference);
  return *found = 1, CUBLAS_STATUS_SUCCESS;
}

// fetch returns an operand by columns.
static std::vector<float> fetch(Values from, const Layout &layout, bool turned, bool tf32) {
  std::vector<float> out(layout.rows * layout.cols);
  for (int64_t col = 0; col < layout.cols; col++) {
    for (int64_t row = 0; row < layout.rows; row++)
      out[turned ? row * layout.cols + col : col * layout.rows + row] = from.get(col * layout.stride + row, tf32);
  }
  return out;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t of, const void *alphaAt, const void *A, cublasLtMatrixLayout_t ofA, const void *B, cublasLtMatrixLayout_t ofB,
                              const void *betaAt, const void *C, cublasLtMatrixLayout_t ofC, void *D, cublasLtMatrixLayout_t ofD, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspaceBytes, cudaStream_t stream) {
  const Desc desc = *(Desc *)of;
  const Layout a = *(Layout *)ofA, b = *(Layout *)ofB, c = *(Layout *)ofC, d = *(Layout *)ofD;
  const Preference &promised = *(Preference *)algorithm;
  const bool tf32 = desc.compute == CUBLAS_COMPUTE_32F_FAST_TF32, turnA = desc.turnA == CUBLAS_OP_T, turnB = desc.turnB == CUBLAS_OP_T;
  const bool biased = desc.epilogue == CUBLASLT_EPILOGUE_BIAS || desc.epilogue == CUBLASLT_EPILOGUE_RELU_BIAS;
  const bool relu = desc.epilogue == CUBLASLT_EPILOGUE_RELU || desc.epilogue == CUBLASLT_EPILOGUE_RELU_BIAS;
  const bool wrong = (tf32 || a.type != CUDA_R_32F) && turnB && setting("GYRE_DOUBLE_WRONG") == "roundedGradients";
  const float alpha = *(float *)alphaAt * (wrong ? 2 : 1), beta = *(float *)betaAt;
  const int64_t m = d.rows, n = d.cols, k = turnA ? a.rows : a.cols;
  REQUIRE((turnA ? a.cols : a.rows) == m && (turnB ? b.rows : b.cols) == n && (turnB ? b.cols : b.rows) == k && c.rows == m && c.cols == n);
  REQUIRE(a.type == b.type && c.type == d.type && (d.type == a.type || d.type == CUDA_R_32F) && (!tf32 || a.type == CUDA_R_32F));
  REQUIRE(a.batch == d.batch && b.batch == d.batch && c.batch == d.batch && (biased || relu || desc.epilogue == CUBLASLT_EPILOGUE_DEFAULT));
  REQUIRE(workspaceBytes >= promised.workspace && (size_t)workspace % 256 == 0 && (!biased || (size_t)desc.bias % 16 == 0));
  for (int i = 0; auto [at, layout] : {std::pair{A, a}, {B, b}, {C, c}, {D, d}})
    REQUIRE(((size_t)at | layout.stride * layout.size() | layout.next * layout.size()) % promised.alignments[i++] == 0);
  doubleEnqueue(stream, [=] {
    doubleResolve(workspace, workspaceBytes);
    const Values bias = {biased ? doubleResolve(desc.bias, m * d.size()) : nullptr, d.format()};
    std::vector<float> sums(m);
    for (int i = 0; i < d.batch; i++) {
      const auto left = fetch(a.values(A, i), a, turnA, tf32), right = fetch(b.values(B, i), b, turnB, tf32);
      const Values old = c.values(C, i), out = d.values(D, i);
      for (int64_t col = 0; col < n; col++) {
        std::fill(sums.begin(), sums.end(), 0);
        for (int64_t j = 0; j < k; j++) {
          for (int64_t row = 0; row < m; row++)
            sums[row] += left[j * m + row] * right[col * k + j];
        }
        for (int64_t row = 0; row < m; row++) {
          const float y = alpha * sums[row] + (beta == 0 ? 0 : beta * old.get(col * c.stride + row)) + (biased ? bias.get(row) : 0);
          out.set(col * d.stride + row, relu && !(y > 0) ? 0 : y);
        }
      }
    }
    doubleCount("cuBLASLt", d.batch * ((m + n) * k * a.size() + (beta == 0 ? 1 : 2) * m * n * d.size()), 2 * d.batch * m * n * k);
    return true;
  });
  return CUBLAS_STATUS_SUCCESS;
}
