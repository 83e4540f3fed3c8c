// The updates round after every operation, as package kernel does, so that they give its bits on every card.
#define MUL __fmul_rn
#define ADD __fadd_rn

// AdamStep is that of package kernel.
struct AdamStep {
  float gradScale;
  float l2;
  float decay;
  float beta1;
  float beta2;
  float oneMinusBeta1;
  float oneMinusBeta2;
  float stepSize;
  float invSqrtBias2;
  float eps;
};

HELPER float flush(float x, float least) { return fabsf(x) < least ? 0 : x; }

// Negative zero is the gradient of a row of a table that no lookup touched.
HELPER bool untouched(float gradient) { return __float_as_uint(gradient) == 0x80000000u; }

// updates the weights and their two moments. With lazy, it skips those that are untouched.
KERNEL(adam, int n, UPDATED float *w, const float *g, UPDATED float *m, UPDATED float *v, AdamStep s, bool lazy) {
  EACH(i);
  if (lazy && untouched(g[i]))
    return;
  const float d = flush(ADD(MUL(g[i], s.gradScale), MUL(w[i], s.l2)), 0x1p-56f);
  const float mean = flush(ADD(MUL(m[i], s.beta1), MUL(d, s.oneMinusBeta1)), 0x1p-56f);
  const float square = flush(ADD(MUL(v[i], s.beta2), MUL(MUL(d, d), s.oneMinusBeta2)), 0x1p-112f);
  m[i] = mean, v[i] = square;
  w[i] = ADD(MUL(w[i], s.decay), -__fdiv_rn(MUL(mean, s.stepSize), ADD(MUL(__fsqrt_rn(square), s.invSqrtBias2), s.eps)));
}

// updates the weights, and their velocity if they have one. With lazy, it skips those that are untouched.
KERNEL(descend, int n, UPDATED float *w, const float *g, UPDATED float *velocity, float gradScale, float l2, float momentum, float rate, bool lazy) {
  EACH(i);
  if (lazy && untouched(g[i]))
    return;
  float d = ADD(MUL(g[i], gradScale), MUL(w[i], l2));
  if (velocity)
    d = velocity[i] = flush(ADD(MUL(velocity[i], momentum), d), 0x1p-56f);
  w[i] = ADD(w[i], -MUL(d, rate));
}

// moves running statistics a share of the way to a batch's.
KERNEL(blend, int n, UPDATED float *running, const float *batch, float share) {
  EACH(i);
  running[i] = ADD(running[i], MUL(share, ADD(batch[i], -running[i])));
}

// puts, or adds, this pass's share of a statistic where its gradient would be.
KERNEL(stage, int n, float *out, const float *x, bool accumulate, const Pass *pass) {
  EACH(i);
  out[i] = (accumulate ? out[i] : 0) + x[i] * pass->weight;
}

// begins the sum of the squares of count values, for ColumnTotals to end. Each item takes every n-th stretch of 32 runs.
WARP_KERNEL(squareParts, int n, double *parts, const float *x, int count) {
  EACH_WARP(i);
  double sum = 0;
  for (unsigned at = (32 * i + lane) * runLength; at < (unsigned)count; at += 32 * n * runLength) {
    const Run run = loadRun(floats(x), at, count);
    IN_RUN(j) sum += (double)run.at[j] * run.at[j];
  }
  sum = warpSum(sum);
  if (lane == 0)
    parts[i] = sum;
}
