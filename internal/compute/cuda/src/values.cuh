// This file lets one kernel take tensors of several element types. It always computes in float32.

// These are the numbers of package dtype.
enum { Float32, Bfloat16, Float16, Int32, Int64, Q8, Q4 };

// Values is a tensor of float32 or bf16, unless a kernel says otherwise. One that is absent has no address.
typedef struct {
  void *at;
  int type;
} Values, In, Out;

// A Run is as many neighbouring values as 16 bytes of bf16 have. Moving that much at once is what fills the bandwidth.
const int runLength = 8;
typedef struct {
  float at[runLength];
} Run;

// EACH_RUN declares the first of a RUN_KERNEL's items, and IN_RUN visits them.
#define EACH_RUN(i)                                                       \
  if ((blockIdx.x * blockDim.x + threadIdx.x) * runLength >= (unsigned)n) \
    return;                                                               \
  const int i = (blockIdx.x * blockDim.x + threadIdx.x) * runLength
#define IN_RUN(j) _Pragma("unroll") for (int j = 0; j < runLength; j++)

HELPER float fromBF16(unsigned bits) { return __uint_as_float(bits << 16); }
HELPER unsigned toBF16(float x) { return __bfloat16_as_ushort(__float2bfloat16_rn(x)); }

HELPER Values floats(const float *x) { return {(void *)x, Float32}; }

HELPER char *address(Values v, int i) { return (char *)v.at + ((size_t)i << (v.type == Float32 ? 2 : 1)); }

HELPER float load(Values v, int i) { return v.type == Float32 ? ((float *)v.at)[i] : fromBF16(((u16 *)v.at)[i]); }

HELPER void store(Values v, int i, float x) {
  if (v.type == Float32)
    ((float *)v.at)[i] = x;
  else
    ((u16 *)v.at)[i] = toBF16(x);
}

// loadWeight also takes fp16, and the quantized blocks of package kernel.
HELPER float loadWeight(Values v, int i) {
  if (v.type < Float16)
    return load(v, i);
  if (v.type == Float16)
    return __half2float(((__half *)v.at)[i]);
  const u16 *block = (u16 *)v.at + i / 32 * (v.type == Q8 ? 17 : 9);
  const signed char *levels = (const signed char *)(block + 1);
  if (v.type == Q8)
    return fromBF16(*block) * levels[i % 32];
  const int index = levels[i % 16] >> (i & 16) / 4 & 15;
  return fromBF16(*block) * (signed char)((index < 8 ? 0x00f4e9dccebda881ull : 0x7f5c47382b1f140aull) >> 8 * (index % 8));
}

// isWhole reports whether a run, which ends at end or earlier, can be moved 16 bytes at a time.
HELPER bool isWhole(Values v, int i, int end) { return end - i >= runLength && (size_t)address(v, i) % 16 == 0; }

// loadRun gives zeros from end on.
HELPER Run loadRun(Values v, int i, int end) {
  if (!isWhole(v, i, end)) {
    Run x;
    IN_RUN(j) x.at[j] = j < end - i ? load(v, i + j) : 0;
    return x;
  } else if (v.type == Float32) {
    const float4 a = *(float4 *)address(v, i), b = ((float4 *)address(v, i))[1];
    return {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
  }
  const uint4 a = *(uint4 *)address(v, i);
  return {fromBF16(a.x), fromBF16(a.x >> 16), fromBF16(a.y), fromBF16(a.y >> 16),
          fromBF16(a.z), fromBF16(a.z >> 16), fromBF16(a.w), fromBF16(a.w >> 16)};
}

HELPER void storeRun(Values v, int i, int end, const Run &run) {
  const float *x = run.at;
  const auto pair = [&](int j) { return toBF16(x[j]) | toBF16(x[j + 1]) << 16; };
  if (!isWhole(v, i, end)) {
    IN_RUN(j) if (j < end - i) store(v, i + j, x[j]);
  } else if (v.type == Float32) {
    *(float4 *)address(v, i) = {x[0], x[1], x[2], x[3]};
    ((float4 *)address(v, i))[1] = {x[4], x[5], x[6], x[7]};
  } else {
    *(uint4 *)address(v, i) = {pair(0), pair(2), pair(4), pair(6)};
  }
}

// repeatedRun reads count values as if each stood for inner in a row, and they then started again.
HELPER Run repeatedRun(Values v, int i, int count, int inner = 1) {
  int at = i / inner % count, within = i % inner;
  if (inner == 1 && count - at >= runLength)
    return loadRun(v, at, count);
  Run x;
  IN_RUN(j) {
    x.at[j] = load(v, at);
    if (++within == inner)
      within = 0, at = at + 1 == count ? 0 : at + 1;
  }
  return x;
}
