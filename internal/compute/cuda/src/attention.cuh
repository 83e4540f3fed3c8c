// This file has plain attention, for heads of any size. It is slow, and is what the fused kernels are checked against.
// fused/attention.py describes the ranges and the saved statistics.

// gives the ranges of each token, and its stream for dropout if there are streams. With a KV cache, the keys that a query
// sees count from the start of that.
KERNEL(attentionRanges, int n, int *ranges, u64 *streams, const Token *tokens, int length, bool bidirectional, int window, bool cached, u64 key, const Pass *pass) {
  EACH(i);
  Token t = tokenAt(tokens, i, length);
  const bool padding = i >= t.end;
  const int position = padding ? 0 : t.past + i - t.first, first = cached ? 0 : t.first;
  ranges[i] = padding ? i : first + (window ? max(position - window + 1, 0) : 0);
  ranges[n + i] = padding ? i : bidirectional ? t.end : first + position + 1;
  ranges[2 * n + i] = padding || !bidirectional ? i : t.first;
  ranges[3 * n + i] = padding ? i : window ? min(i + window, t.end) : t.end;
  ranges[4 * n + i] = position, ranges[5 * n + i] = padding ? 1 : t.end - t.first;
  if (streams)
    streams[i] = streamOf(key, pass, t.sequence, tokens ? pass->perRow : 1);
}

// gives each token half cosines and then as many sines, for RoPE.
KERNEL(angles, int n, float *out, const int *positions, const float *frequencies, int half, float magnitude) {
  EACH(i);
  float sine, cosine;
  sincosf(__fmul_rn(positions[i / half], frequencies[i % half]), &sine, &cosine);
  out[i / half * half + i] = cosine * magnitude, out[i / half * half + half + i] = sine * magnitude;
}

// turns value i of each head with the one that is half further on, by a token's Angles or with direction -1 back. y may be x.
KERNEL(turn, int n, Out y, In x, const float *angles, int heads, int half, int yStride, int xStride, float direction) {
  EACH(i);
  const int token = i / half / heads, col = i / half % heads * 2 * half + i % half;
  const float cosine = angles[token * 2 * half + i % half], sine = angles[token * 2 * half + half + i % half] * direction;
  const float a = load(x, token * xStride + col), b = load(x, token * xStride + col + half);
  store(y, token * yStride + col, a * cosine - b * sine);
  store(y, token * yStride + col + half, b * cosine + a * sine);
}

// AttentionShape is that of queries and keys whose rows lie some strides apart. group heads of queries share one of
// keys. Dropout is off without streams, and multiplies what it keeps by boost.
struct AttentionShape {
  int tokens;
  int heads;
  int size;
  int group;
  int queryStride;
  int keyStride;
  float scale;
  int firstHead;
  int threshold;
  float boost;
};

// An item of the kernels below is 128 columns of one head of one token. Its lanes take turns at the tokens that it meets.
const int laneColumns = 4;
#define EACH_HEAD(heads)                                                         \
  EACH_WARP(i);                                                                  \
  const int own = i % s.tokens, head = i / s.tokens % (heads), col = i / s.tokens / (heads) * 32 * laneColumns + lane
#define COLUMNS(j) _Pragma("unroll") for (int j = 0; j < laneColumns; j++) if (col + 32 * j < s.size)

HELPER float dot(In a, int atA, In b, int atB, int size) {
  float sum = 0;
  for (int c = 0; c < size; c += runLength) {
    const Run x = loadRun(a, atA + c, atA + size), y = loadRun(b, atB + c, atB + size);
    IN_RUN(j) sum += x.at[j] * y.at[j];
  }
  return sum;
}

// addRows adds to sums count rows of x, each times the weight that one lane has.
HELPER void addRows(float *sums, float weight, In x, int at, int stride, int count, int col, const AttentionShape &s) {
#pragma unroll 4
  for (int row = 0; row < min(count, 32); row++) {
    const float factor = __shfl_sync(allLanes, weight, row);
    COLUMNS(j) sums[j] += factor * load(x, at + row * stride + col + 32 * j);
  }
}

// dropoutFactor is that of one weight, as the CPU draws it: for blocks of 32 queries, a key at a time.
HELPER float dropoutFactor(const AttentionShape &s, const int *ranges, const u64 *streams, int head, int query, int key) {
  if (!streams)
    return 1;
  const int position = ranges[4 * s.tokens + query], block = position / 32 * 32;
  const int place = (key - query + position) * min(ranges[5 * s.tokens + query] - block, 32) + position - block;
  return keeps(draw(subkey(subkey(streams[query], s.firstHead + head), block), place / 4), place, s.threshold) ? s.boost : 0;
}

// Partial is attention to some of a query's keys: their largest score, and sums of weights that are relative to that.
typedef struct {
  float top, total, sums[laneColumns];
} Partial;

// attendTo has a warp take 32 keys at a time, from one on and step apart.
HELPER Partial attendTo(int first, int step, In q, In k, In v, const int *ranges, const u64 *streams, const AttentionShape &s, int own, int head, int col, int lane) {
  const int hi = ranges[s.tokens + own], shared = head / s.group * s.size;
  Partial p = {-INFINITY};
  for (int from = first; from < hi; from += step) {
    const int key = from + lane;
    const float score = key < hi ? s.scale * dot(q, own * s.queryStride + head * s.size, k, key * s.keyStride + shared, s.size) : -INFINITY;
    const float higher = larger(p.top, warpMax(score)), weight = expf(score - higher), shrink = expf(p.top - higher);
    p.top = higher, p.total = p.total * shrink + warpSum(weight);
    COLUMNS(j) p.sums[j] *= shrink;
    addRows(p.sums, key < hi ? weight * dropoutFactor(s, ranges, streams, head, own, key) : 0, v, from * s.keyStride + shared, s.keyStride, hi - from, col, s);
  }
  return p;
}

// is attention.
WARP_KERNEL(plainAttend, int n, Out y, float *saved, In q, In k, In v, const int *ranges, const u64 *streams, AttentionShape s) {
  EACH_HEAD(s.heads);
  const bool sees = ranges[own] < ranges[s.tokens + own];
  const Partial p = attendTo(ranges[own], 32, q, k, v, ranges, streams, s, own, head, col, lane);
  COLUMNS(j) store(y, (own * s.heads + head) * s.size + col + 32 * j, sees ? p.sums[j] / p.total : 0);
  if (col == 0)
    saved[head * s.tokens + own] = sees ? -p.top - logf(p.total) : 0;
}

__shared__ float sumsOfWarps[32][32 * laneColumns];

// is attention to the KV cache of each token's sequence, where the keys start at a place and the values follow them. There
// are few tokens, so all warps of a block share the keys of one item.
BLOCK_KERNEL(attendToCache, int n, Out y, In q, const int *ranges, AttentionShape s, const Token *tokens, int place, const Pass *pass) {
  const int i = blockIdx.x, own = i % s.tokens, head = i / s.tokens % s.heads, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int col = i / s.tokens / s.heads * 32 * laneColumns + lane, at = (own * s.heads + head) * s.size + col;
  if (ranges[own] == ranges[s.tokens + own]) {
    COLUMNS(j) if (warp == 0) store(y, at + 32 * j, 0);
    return;
  }
  const float *keys = (const float *)pass->caches[tokens[own].sequence] + place, *values = keys + s.heads / s.group * s.size;
  const Partial p = attendTo(ranges[own] + 32 * warp, 1024, q, floats(keys), floats(values), ranges, nullptr, s, own, head, col, lane);
  const float shrink = expf(p.top - acrossBlock(p.top, warpMax));
  COLUMNS(j) sumsOfWarps[warp][lane + 32 * j] = p.sums[j] * shrink;
  const float total = blockSum(lane == 0 ? p.total * shrink : 0); // whose barriers also publish the sums
  COLUMNS(j) if (warp == j) {
    float sum = 0;
    for (int other = 0; other < 32; other++)
      sum += sumsOfWarps[other][lane + 32 * j];
    store(y, at + 32 * j, sum / total);
  }
}

// scoreGrad returns the gradient of one score, and sets used to its weight after dropout.
HELPER float scoreGrad(float &used, float centre, In dy, const float *saved, In q, In k, In v, const int *ranges, const u64 *streams, const AttentionShape &s, int head, int query, int key) {
  const int atKey = key * s.keyStride + head / s.group * s.size;
  const float weight = expf(s.scale * dot(q, query * s.queryStride + head * s.size, k, atKey, s.size) + saved[head * s.tokens + query]);
  used = weight * dropoutFactor(s, ranges, streams, head, query, key);
  return s.scale * (used * dot(dy, (query * s.heads + head) * s.size, v, atKey, s.size) - weight * centre);
}

// is the gradient of the queries. It also gives the dot product of y and dy for each.
WARP_KERNEL(plainQueryGrad, int n, Out dq, float *centres, In dy, In y, const float *saved, In q, In k, In v, const int *ranges, const u64 *streams, AttentionShape s, int dqStride) {
  EACH_HEAD(s.heads);
  const int at = (own * s.heads + head) * s.size, hi = ranges[s.tokens + own];
  const float centre = dot(dy, at, y, at, s.size);
  float used, sums[laneColumns] = {};
  for (int from = ranges[own]; from < hi; from += 32) {
    const float slope = from + lane < hi ? scoreGrad(used, centre, dy, saved, q, k, v, ranges, streams, s, head, own, from + lane) : 0;
    addRows(sums, slope, k, from * s.keyStride + head / s.group * s.size, s.keyStride, hi - from, col, s);
  }
  COLUMNS(j) store(dq, own * dqStride + head * s.size + col + 32 * j, sums[j]);
  if (col == 0)
    centres[head * s.tokens + own] = centre;
}

// is the gradient of the keys and of the values.
WARP_KERNEL(plainKeyGrad, int n, Out dk, Out dv, const float *centres, In dy, const float *saved, In q, In k, In v, const int *ranges, const u64 *streams, AttentionShape s, int dkStride) {
  EACH_HEAD(s.heads / s.group);
  const int hi = ranges[3 * s.tokens + own];
  float ofKeys[laneColumns] = {}, ofValues[laneColumns] = {};
  for (int member = head * s.group; member < (head + 1) * s.group; member++) {
    for (int from = ranges[2 * s.tokens + own]; from < hi; from += 32) {
      const int query = from + lane;
      float used = 0;
      const float slope = query < hi ? scoreGrad(used, centres[member * s.tokens + query], dy, saved, q, k, v, ranges, streams, s, member, query, own) : 0;
      addRows(ofKeys, slope, q, from * s.queryStride + member * s.size, s.queryStride, hi - from, col, s);
      addRows(ofValues, used, dy, (from * s.heads + member) * s.size, s.heads * s.size, hi - from, col, s);
    }
  }
  COLUMNS(j) store(dk, own * dkStride + head * s.size + col + 32 * j, ofKeys[j]), store(dv, own * dkStride + head * s.size + col + 32 * j, ofValues[j]);
}

// adds each token's keys, and then its values, to its sequence's KV cache. That has a row for each position, where they
// go to a place.
KERNEL(extendCaches, int n, In k, In v, const Token *tokens, int width, int kStride, int place, int row, const Pass *pass) {
  EACH(i);
  const int token = i / width;
  if (const Token t = tokens[token]; token < t.end) {
    float *to = (float *)pass->caches[t.sequence] + (size_t)(t.past + token - t.first) * row + place + i % width;
    to[0] = load(k, token * kStride + i % width), to[width] = load(v, token * kStride + i % width);
  }
}
