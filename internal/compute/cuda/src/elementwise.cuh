// Function is one that map applies. Each gradient takes dy, and then the function's input or, for ReLU, tanh and
// the sigmoid, its result.
enum Function {
  Relu, Gelu, GeluTanh, Tanh, Add, Mul, ReluGrad, GeluGrad, GeluTanhGrad, TanhGrad, Equal, Divide, Sigmoid, Softplus,
  Abs, Neg, Sign, Ceil, Floor, Sin, Cos, Exp, Expm1, Log, Log2, Log1p, Square, Cube, Sqrt, Inverse, InverseSqrt, Sub,
  Pow, Maximum, Minimum, Less, LessEqual, NotEqual, LeakyRelu, SigmoidGrad, AbsGrad, LeakySlope, MaximumShare,
  PowBaseSlope, PowExponentSlope, SwiGlu, SiluGrad
};

HELPER float normalBelow(float x) { return 0.5f * erfcf(-0.70710678f * x); }

// gate is the factor of x in GeluTanh.
HELPER float gate(float x) { return __fdividef(1, 1 + __expf(-1.5957691f * x * (1 + 0.044715f * x * x))); }

HELPER float apply(Function f, float a, float b) {
  switch (f) {
  case Relu:
    return a < 0 ? 0 : a;
  case Gelu:
    return a * normalBelow(a);
  case GeluTanh:
    return a * gate(a);
  case Tanh:
    return tanhf(a);
  case Add:
    return a + b;
  case Mul:
    return a * b;
  case ReluGrad:
    return b <= 0 ? 0 : a;
  case GeluGrad:
    return a * (normalBelow(b) + b * 0.39894228f * expf(-0.5f * b * b));
  case GeluTanhGrad: {
    const float x = b < -10 ? -10 : b > 10 ? 10 : b, s = gate(x);
    return a * (s + x * s * (1 - s) * 1.5957691f * (1 + 0.134145f * x * x));
  }
  case TanhGrad:
    return a * (1 - b * b);
  case Equal:
    return a == b;
  case Sigmoid:
    return 1 / (1 + expf(-a));
  case Softplus:
    return larger(a, 0) + log1pf(expf(-fabsf(a)));
  case Abs:
    return fabsf(a);
  case Neg:
    return -a;
  case Sign:
    return (0 < a) - (a < 0);
  case Ceil:
    return ceilf(a);
  case Floor:
    return floorf(a);
  case Sin:
    return sinf(a);
  case Cos:
    return cosf(a);
  case Exp:
    return expf(a);
  case Expm1:
    return expm1f(a);
  case Log:
    return logf(a);
  case Log2:
    return log2f(a);
  case Log1p:
    return log1pf(a);
  case Square:
    return a * a;
  case Cube:
    return a * a * a;
  case Sqrt:
    return sqrtf(a);
  case Inverse:
    return 1 / a;
  case InverseSqrt:
    return 1 / sqrtf(a);
  case Sub:
    return a - b;
  case Pow:
    return powf(a, b);
  case Maximum:
    return larger(a, b);
  case Minimum:
    return -larger(-a, -b);
  case Less:
    return a < b;
  case LessEqual:
    return a <= b;
  case NotEqual:
    return a != b;
  case LeakyRelu:
    return a <= 0 ? a * b : a;
  case SigmoidGrad:
    return a * (b * (1 - b));
  case AbsGrad:
    return a * ((0 < b) - (b < 0));
  case LeakySlope:
    return a <= 0 ? b : 1;
  case MaximumShare:
    return a == b ? 0.5f : b < a;
  case PowBaseSlope:
    return b == 0 ? 0 : b * powf(a, b - 1);
  case PowExponentSlope:
    return a == 0 && b >= 0 ? 0 : powf(a, b) * logf(a);
  case SwiGlu:
    return a / (1 + expf(-a)) * b;
  case SiluGrad: {
    const float s = 1 / (1 + expf(-b));
    return a * s * (1 + b * (1 - s));
  }
  default:
    return a / b;
  }
}

HELPER Run applyToRun(Function f, Run a, Run b) {
  // The functions that set a network's pace get a loop of their own.
#define UNROLLED(name)                                 \
  case name:                                           \
    IN_RUN(j) a.at[j] = apply(name, a.at[j], b.at[j]); \
    return a
  switch (f) {
    UNROLLED(Relu);
    UNROLLED(Gelu);
    UNROLLED(GeluTanh);
    UNROLLED(Add);
    UNROLLED(Mul);
    UNROLLED(ReluGrad);
    UNROLLED(GeluGrad);
    UNROLLED(GeluTanhGrad);
  default:
#pragma unroll 1
    for (int turn = 0; turn < runLength; turn++) { // rotating keeps the runs in registers, as indexing would not
      const float y = apply(f, a.at[0], b.at[0]);
      IN_RUN(j) if (j > 0) a.at[j - 1] = a.at[j], b.at[j - 1] = b.at[j];
      a.at[runLength - 1] = y;
    }
    return a;
  }
}

// sets out to a function of a and b, or if swapped of b and a. b may be absent. If it has a count, it repeats as in ops.Broadcast.
RUN_KERNEL(map, int n, Out out, In a, In b, Function f, int count, int inner, bool swapped) {
  EACH_RUN(i);
  const Run x = loadRun(a, i, n), y = !b.at ? x : count ? repeatedRun(b, i, count, inner) : loadRun(b, i, n);
  storeRun(out, i, n, applyToRun(f, swapped ? y : x, swapped ? x : y));
}

// sets out to one value.
RUN_KERNEL(fill, int n, Out out, float value) {
  EACH_RUN(i);
  Run y;
  IN_RUN(j) y.at[j] = value;
  storeRun(out, i, n, y);
}

// replaces NaNs and infinities by zeros.
KERNEL(zeroNonFinite, int n, UPDATED Out x) {
  EACH(i);
  if (!isfinite(load(x, i)))
    store(x, i, 0);
}

// storeFinished applies an ops.Epilogue, and stores the run.
HELPER void storeFinished(Out out, int i, int n, Run y, In addend, bool relu, In mask) {
  if (addend.at) {
    const Run more = loadRun(addend, i, n);
    IN_RUN(j) y.at[j] += more.at[j];
  }
  IN_RUN(j) y.at[j] = relu && y.at[j] < 0 ? 0 : y.at[j];
  if (mask.at) {
    const Run sign = loadRun(mask, i, n);
    IN_RUN(j) y.at[j] = sign.at[j] <= 0 ? 0 : y.at[j];
  }
  storeRun(out, i, n, y);
}

// adds a bias for each column and an addend to x, applies ReLU, and zeroes it where mask is not positive. Each may be absent.
RUN_KERNEL(finish, int n, Out out, In x, In bias, int cols, In addend, bool relu, In mask) {
  EACH_RUN(i);
  Run y = loadRun(x, i, n);
  if (bias.at) {
    const Run more = repeatedRun(bias, i, cols);
    IN_RUN(j) y.at[j] += more.at[j];
  }
  storeFinished(out, i, n, y, addend, relu, mask);
}

// copies x, which may be of any type of weight, to float32, bf16 or fp16.
RUN_KERNEL(convert, int n, Out out, In x) {
  EACH_RUN(i);
  Run y;
  if (x.type < Float16)
    y = loadRun(x, i, n);
  else
    IN_RUN(j) y.at[j] = j < n - i ? loadWeight(x, i + j) : 0;
  if (out.type != Float16)
    return storeRun(out, i, n, y);
  IN_RUN(j) if (j < n - i)((__half *)out.at)[i + j] = __float2half_rn(y.at[j]);
}

HELPER int place(const View &v, int i) {
  int at = 0;
#pragma unroll
  for (int axis = 7; axis >= 0; axis--) {
    if (axis < v.axes) {
      at += i % v.length[axis] * v.stride[axis];
      i /= v.length[axis];
    }
  }
  return at;
}

// reads x through a view that starts at first.
KERNEL(gather, int n, Out out, In x, int first, View view) {
  EACH(i);
  store(out, i, load(x, first + place(view, i)));
}

// combines with the places of to the count values of x that lie along over, from each place of from: by sum, or by maximum.
KERNEL(scatter, int n, float *out, const float *x, View to, View from, View over, int count, bool largest) {
  EACH(i);
  float *y = out + place(to, i);
  double result = *y;
  x += place(from, i);
  for (int j = 0; j < count; j++)
    result = largest ? larger(result, x[place(over, j)]) : result + x[place(over, j)];
  *y = result;
}

// These two are At and Sub of package rng.
HELPER u64 draw(u64 key, u64 i) {
  u64 z = key + (i + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}

HELPER u64 subkey(u64 key, u64 i) { return draw(draw(key, 0), i); }

// streamOf is that of ops.Dropout.
HELPER u64 streamOf(u64 key, const Pass *pass, int sequence, int perRow) {
  return subkey(subkey(key, pass->step), pass->offset * perRow + min(sequence, pass->rows * perRow - 1));
}

// keeps says whether dropout keeps the value at a place of a stream, given the draw that has it.
HELPER bool keeps(u64 bits, int place, int threshold) { return (int)(bits >> 16 * (place & 3) & 0x7fff) >= threshold; }

// zeroes the values that the CPU's dropout does, and scales the others. With tokens, each of those has cols values.
RUN_KERNEL(dropout, int n, Out out, In x, int cols, u64 key, int threshold, float scale, const Token *tokens, const Pass *pass) {
  EACH_RUN(i);
  Run y = loadRun(x, i, n);
  int row = i / cols, col = i % cols, before = 0;
  u64 stream = 0, bits = 0;
  IN_RUN(j) {
    if ((j == 0 || col == 0) && j < n - i) {
      const Token token = tokenAt(tokens, row, 1);
      stream = streamOf(key, pass, token.sequence, tokens ? pass->perRow : 1), before = (row - token.first) * cols;
    }
    if (j == 0 || col == 0 || (before + col) % 4 == 0)
      bits = draw(stream, (before + col) / 4);
    y.at[j] *= keeps(bits, before + col, threshold) ? scale : 0;
    if (++col == cols)
      col = 0, row++;
  }
  storeRun(out, i, n, y);
}

// sets out to values from low to high that depend only on the seed.
KERNEL(noise, int n, Out out, u64 seed, float low, float high) {
  EACH(i);
  store(out, i, low + (high - low) * 0x1p-24f * (unsigned)(draw(subkey(seed, 0), i) >> 40));
}

// puts this rank's rows of x in their place among the global batch's, and zeros around them. back is for the gradient,
// where x has all rows: those past the batch's last are added to it.
KERNEL(spreadRows, int n, double *all, const float *x, int width, bool back, const Pass *pass) {
  EACH(i);
  const int row = i / width - pass->offset, end = pass->total * width;
  double value = back ? (i < end ? x[i] : 0) : row >= 0 && row < pass->rows ? x[i - pass->offset * width] : 0;
  for (int j = i + width; back && i / width == pass->total - 1 && j < n; j += width)
    value += x[j];
  all[i] = value;
}

// takes the global batch's rows, and repeats the last. back takes this rank's, and then zeros.
KERNEL(collectRows, int n, float *out, const double *all, int width, bool back, const Pass *pass) {
  EACH(i);
  if (back)
    out[i] = i / width < pass->rows ? all[pass->offset * width + i] : 0;
  else
    out[i] = all[min(i / width, pass->total - 1) * width + i % width];
}

// gives the mean of each parent's children, in trees whose node i has the children fanout*i+1 to fanout*i+fanout.
KERNEL(childMeans, int n, float *out, const float *x, int parents, int fanout, int width) {
  EACH(i);
  const int parent = i / width;
  float sum = 0;
  for (int child = 1; child <= fanout; child++)
    sum += x[(parent / parents + parent * fanout + child) * width + i % width];
  out[i] = sum / fanout;
}

// is the gradient of ChildMeans.
KERNEL(childMeansGrad, int n, float *dx, const float *dy, int parents, int fanout, int width) {
  EACH(i);
  const int nodes = 1 + parents * fanout, tree = i / width / nodes, node = i / width % nodes;
  dx[i] = node == 0 ? 0 : dy[(tree * parents + (node - 1) / fanout) * width + i % width] / fanout;
}
