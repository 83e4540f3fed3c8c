HELPER double inverseDeviation(float variance) { return 1 / sqrt((double)variance + 1e-5); }

// begins two sums of each column: of u, and of u times v. u is a less its centre, and v is b less its own, or standardized
// by its row's moments. An item has a run of columns, of every count-th row. The second sums, if there is a b, follow the first.
KERNEL(columnParts, int n, double *parts, In a, In centreA, In b, In centreB, const float *moments, int rows, int cols, int count) {
  EACH(i);
  const int runs = n / count, col = i % runs * runLength, part = i / runs;
  const Run fromA = centreA.at ? loadRun(centreA, col, cols) : Run{}, fromB = centreB.at ? loadRun(centreB, col, cols) : Run{};
  Run first = {}, second = {};
  for (int row = part; row < rows; row += count) {
    const Run u = loadRun(a, row * cols + col, (row + 1) * cols), v = b.at ? loadRun(b, row * cols + col, (row + 1) * cols) : u;
    const float shift = moments ? moments[2 * row] : 0, factor = moments ? moments[2 * row + 1] : 1;
    IN_RUN(j) first.at[j] += u.at[j] - fromA.at[j], second.at[j] += (u.at[j] - fromA.at[j]) * ((v.at[j] - fromB.at[j] + shift) * factor);
  }
  IN_RUN(j) if (col + j < cols) {
    parts[part * cols + col + j] = first.at[j];
    if (b.at)
      parts[(count + part) * cols + col + j] = second.at[j];
  }
}

// adds up count parts for each column of one or more sets, into out, exact or both.
WARP_KERNEL(columnTotals, int n, float *out, double *exact, const double *parts, int count, int cols) {
  EACH_WARP(i);
  double sum = 0;
  LANES(j, count) sum += parts[(i / cols * count + j) * cols + i % cols];
  sum = warpSum(sum);
  if (lane == 0 && out)
    out[i] = sum;
  if (lane == 0 && exact)
    exact[i] = sum;
}

// standardizes each row, and scales and perhaps shifts each column. It saves each row's shift and factor.
WARP_KERNEL(layerNorm, int n, Out out, float *moments, In x, const float *scale, const float *bias, int cols, float epsilon, bool rms) {
  EACH_WARP(i);
  float shift = 0, squares = 0;
  if (!rms) {
    LANES(c, cols) shift -= load(x, i * cols + c);
    shift = warpSum(shift) / cols;
  }
  LANES(c, cols) squares += (load(x, i * cols + c) + shift) * (load(x, i * cols + c) + shift);
  const float factor = 1 / sqrtf(warpSum(squares) / cols + epsilon);
  LANES(c, cols) store(out, i * cols + c, (load(x, i * cols + c) + shift) * factor * scale[c] + (rms ? 0 : bias[c]));
  if (lane == 0)
    moments[2 * i] = shift, moments[2 * i + 1] = factor;
}

// is the gradient of LayerNorm's input, plus an addend that may be absent.
WARP_KERNEL(layerNormGrad, int n, Out dx, In dy, In x, In addend, const float *moments, const float *scale, int cols, bool rms) {
  EACH_WARP(i);
  const float shift = moments[2 * i], factor = moments[2 * i + 1];
  const auto scaled = [&](int c) { return load(dy, i * cols + c) * scale[c]; };
  const auto standard = [&](int c) { return (load(x, i * cols + c) + shift) * factor; };
  float mean = 0, along = 0;
  LANES(c, cols) mean += scaled(c), along += scaled(c) * standard(c);
  mean = rms ? 0 : warpSum(mean) / cols, along = warpSum(along) / cols;
  LANES(c, cols) store(dx, i * cols + c, factor * (scaled(c) - mean - standard(c) * along) + (addend.at ? load(addend, i * cols + c) : 0));
}

// turns each channel's sums about a centre, over count values of a graph of so many rows, into this rank's plain sums and count.
KERNEL(uncentre, int n, UPDATED double *sums, In centre, int count, int rows, const Pass *pass) {
  EACH(i);
  const double share = (double)pass->rows / rows, k = load(centre, i), sum = sums[i];
  sums[i] = share * (sum + count * k);
  sums[n + i] = share * (sums[n + i] + k * (2 * sum + count * k));
  if (i == 0)
    sums[2 * n] = share * count;
}

// gives the means, the variances, the unbiased ones and the count. For one value the running variance stands in.
KERNEL(batchMoments, int n, float *out, const double *sums, const float *running) {
  EACH(i);
  const double count = sums[2 * n] < 1 ? 1 : sums[2 * n], mean = sums[i] / count, spread = sums[n + i] / count - mean * mean;
  const double variance = spread < 0 ? 0 : spread;
  out[i] = mean, out[n + i] = variance, out[2 * n + i] = count > 1 ? variance * count / (count - 1) : running[i];
  if (i == 0)
    out[3 * n] = count;
}

// standardizes, scales and shifts each channel, and then goes on as Finish does.
RUN_KERNEL(batchNorm, int n, Out out, In x, const float *scale, const float *shift, const float *mean, const float *variance, int channels, In addend, bool relu, In mask) {
  EACH_RUN(i);
  const auto of = [&](const float *values) { return repeatedRun(floats(values), i, channels); };
  const Run gain = of(scale), bias = of(shift), centre = of(mean), spread = of(variance);
  Run y = loadRun(x, i, n);
  IN_RUN(j) y.at[j] = (y.at[j] - centre.at[j]) * (gain.at[j] * rsqrtf(spread.at[j] + 1e-5f)) + bias.at[j];
  storeFinished(out, i, n, y, addend, relu, mask);
}

// gives the gradients of BatchNorm's shift and scale, from the sums of dy and of dy times the centred input.
KERNEL(batchNormSums, int n, float *out, const double *sums, const float *variance) {
  EACH(i);
  out[i] = sums[i], out[n + i] = sums[n + i] * inverseDeviation(variance[i]);
}

// copies x exactly.
KERNEL(widen, int n, double *out, const float *x) {
  EACH(i);
  out[i] = x[i];
}

// gives each channel's factor of dy, then that of the centred input, and then the constant, in the gradient of BatchNorm's input.
// sums are those of all ranks, and absent if the statistics were not the batch's.
KERNEL(batchNormSlopes, int n, float *out, const float *scale, const float *variance, const double *sums, const float *count, int rows, const Pass *pass) {
  EACH(i);
  const double factor = inverseDeviation(variance[i]), ofDy = scale[i] * factor;
  const double share = sums ? -ofDy * pass->rows / rows / *count : 0;
  out[i] = ofDy, out[n + i] = sums ? share * sums[n + i] * factor : 0, out[2 * n + i] = sums ? share * sums[i] : 0;
}

// is the gradient of BatchNorm's input, given BatchNormSlopes.
RUN_KERNEL(batchNormGrad, int n, Out dx, In dy, In x, const float *mean, const float *slopes, int channels) {
  EACH_RUN(i);
  const auto of = [&](const float *values) { return repeatedRun(floats(values), i, channels); };
  const Run centre = of(mean), ofDy = of(slopes), ofX = of(slopes + channels), constant = of(slopes + 2 * channels), values = loadRun(x, i, n);
  Run d = loadRun(dy, i, n);
  IN_RUN(j) d.at[j] = d.at[j] * ofDy.at[j] + (values.at[j] - centre.at[j]) * ofX.at[j] + constant.at[j];
  storeRun(dx, i, n, d);
}
