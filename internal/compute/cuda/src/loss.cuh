// gives the gradient of the scaled objective with respect to each of the losses whose mean it is.
KERNEL(upstream, int n, float *out, const Pass *pass) {
  EACH(i);
  out[i] = pass->weight * pass->lossScale / n;
}

// gives exp(logit - largest) for each run of logits, and in totals each run's largest logit and the sum of those.
WARP_KERNEL(exponentials, int n, float *out, float *totals, const float *logits, int classes) {
  EACH_WARP(i);
  logits += i * classes, out += i * classes;
  float top = -INFINITY, sum = 0;
  LANES(c, classes) top = larger(top, logits[c]);
  top = warpMax(top);
  LANES(c, classes) sum += out[c] = expf(logits[c] - top);
  sum = warpSum(sum);
  if (lane == 0)
    totals[2 * i] = top, totals[2 * i + 1] = sum;
}

// gives each target's loss, and in hits whether its class is the first with the largest logit. A negative target is ignored.
WARP_KERNEL(crossEntropy, int n, float *losses, float *hits, const float *logits, const float *targets, const float *totals, const float *weights, int classes, float smoothing) {
  EACH_WARP(i);
  const int target = targets[i];
  const float top = totals[2 * i], log = logf(totals[2 * i + 1]);
  float spread = 0, ahead = 0;
  logits += i * classes;
  if (target >= 0) {
    LANES(c, smoothing > 0 ? classes : target) {
      ahead += c < target && logits[c] == top;
      spread += smoothing > 0 ? weights[c] * (top - logits[c] + log) : 0;
    }
    spread = warpSum(spread), ahead = warpSum(ahead);
  }
  if (lane == 0) {
    losses[i] = target < 0 ? 0 : (1 - smoothing) * weights[target] * (top - logits[target] + log) + smoothing / classes * spread;
    hits[i] = target >= 0 && logits[target] == top && ahead == 0;
  }
}

// is the gradient of CrossEntropy, given that of each row's sum.
KERNEL(crossEntropyGrad, int n, float *out, const float *dy, const float *targets, const float *exponentials, const float *weights, int classes, int perRow, float smoothing, float allWeights) {
  EACH(i);
  const int run = i / classes, c = i % classes, target = targets[run];
  if (target < 0) {
    out[i] = 0;
    return;
  }
  const float own = (1 - smoothing) * weights[target], spread = smoothing / classes, sum = exponentials[n + 2 * run + 1];
  out[i] = dy[run / perRow] * (exponentials[i] * (own + spread * allWeights) / sum - (c == target ? own : 0) - spread * weights[c]);
}

// is Exponentials, CrossEntropy and CrossEntropyGrad for rows of logits that lie stride apart, and lack a bias that may be
// absent. All rows have one dy. The gradient may be absent, or take the logits' place.
BLOCK_KERNEL(scoreLogits, int n, float *losses, float *hits, Out grad, const float *logits, const float *bias, const float *targets, const float *weights, const float *dy, int classes, int stride, float smoothing, float allWeights) {
  const int i = blockIdx.x, target = targets[i], first = i * stride, runs = (classes + runLength - 1) / runLength;
  const auto row = [&](int c) {
    Run z = loadRun(floats(logits), first + c, first + classes);
    const Run more = bias ? loadRun(floats(bias), c, classes) : Run{};
    IN_RUN(j) z.at[j] = c + j < classes ? z.at[j] + more.at[j] : -INFINITY;
    return z;
  };
  if (target < 0) {
    THREADS(r, grad.at ? runs : 0) storeRun(grad, first + r * runLength, first + classes, Run{});
    if (threadIdx.x == 0)
      losses[i] = hits[i] = 0;
    return;
  }
  const float own = (1 - smoothing) * weights[target], spread = smoothing / classes, mass = own + spread * allWeights;
  const float chosen = logits[first + target] + (bias ? bias[target] : 0);
  float highest = -3e38f, sum = 0, behind = 0, ahead = 0;
  THREADS(r, runs) {
    const int c = r * runLength;
    const Run z = row(c);
    float higher = highest;
    IN_RUN(j) higher = fmaxf(higher, z.at[j]), ahead += z.at[j] > chosen || (z.at[j] == chosen && c + j < target);
    sum *= __expf(highest - higher), highest = higher;
    IN_RUN(j) sum += __expf(z.at[j] - highest);
    if (smoothing > 0)
      IN_RUN(j) behind += c + j < classes ? weights[c + j] * (chosen - z.at[j]) : 0;
  }
  const float top = acrossBlock(highest, warpMax);
  sum = blockSum(sum * expf(highest - top)), behind = blockSum(behind), ahead = blockSum(ahead);
  if (threadIdx.x == 0)
    losses[i] = mass * (top - chosen + logf(sum)) + spread * behind, hits[i] = ahead == 0;
  THREADS(r, grad.at ? runs : 0) {
    const int c = r * runLength;
    const Run shares = smoothing > 0 ? loadRun(floats(weights), c, classes) : Run{};
    Run z = row(c);
    IN_RUN(j) z.at[j] = *dy * (__expf(z.at[j] - top) * (mass / sum) - (c + j == target ? own : 0) - spread * shares.at[j]);
    storeRun(grad, first + c, first + classes, z);
  }
}

// adds up the hits of the rows of data, of which there are at most count. If there are weights, it also adds up the
// targets that count, and their weights. Without targets, each row counts and has a weight of its own. n is 1.
BLOCK_KERNEL(countTargets, int n, Totals *totals, const float *hits, const float *targets, const float *weights, int count, int perRow, const Pass *pass) {
  double correct = 0, counted = 0, weight = 0;
  THREADS(j, min(pass->rows, count) * perRow) {
    correct += hits[j];
    if (weights && (!targets || targets[j] >= 0))
      counted++, weight += weights[targets ? (int)targets[j] : j];
  }
  correct = blockSum(correct), counted = blockSum(counted), weight = blockSum(weight);
  if (threadIdx.x == 0)
    totals->correct = correct, totals->targets = counted, totals->weight = weight, totals->counted = weights != 0;
}

// HeadLoss is a loss of package head. LogitLoss is the binary cross-entropy of each output.
enum HeadLoss { SquaredLoss, PoissonLoss, QuantileLoss, ClassLoss, LogitLoss };

// Head is one of ops.Heads. It has count of a row's outputs from output on, and its targets start at target. If it is
// weighted, a row's last target is its weight. share is its part of the row's loss.
struct Head {
  int loss;
  int output;
  int count;
  int outputs;
  int target;
  int targets;
  int weighted;
  int choosesClass;
  float smoothing;
  float share;
};

// adds a head's loss to each row's or, given dy, sets its part of the gradient. constants are its quantiles, or the weights
// of its classes. hits and weights, unless they are absent, are for CountTargets.
WARP_KERNEL(headLoss, int n, UPDATED float *losses, float *grad, float *hits, float *weights, const float *dy, const float *outputs, const float *targets, const float *constants, Head h) {
  EACH_WARP(i);
  const float *z = outputs + i * h.outputs + h.output, *y = targets + i * h.targets + h.target;
  const float weight = h.weighted ? targets[(i + 1) * h.targets - 1] : 1;
  const int chosen = h.choosesClass ? *y : 0;
  const auto weightOf = [&](int c) { return constants ? constants[c] : 1; };
  const auto shareOf = [&](int c) { return (h.smoothing / h.count + (c == chosen ? 1 - h.smoothing : 0)) * weightOf(c); };
  float top = -INFINITY, sum = 0, mass = 0, ahead = 0, loss = 0;
  if (h.loss == ClassLoss) {
    LANES(c, h.count) top = larger(top, z[c]), ahead += !(z[c] < z[chosen] || (z[c] == z[chosen] && c >= chosen));
    top = warpMax(top);
    LANES(c, h.count) sum += expf(z[c] - top), mass += shareOf(c);
    sum = warpSum(sum), mass = warpSum(mass), ahead = warpSum(ahead);
  }
  LANES(c, h.count) {
    float term, slope;
    if (h.loss == ClassLoss)
      term = shareOf(c) * (top - z[c] + logf(sum)), slope = mass * expf(z[c] - top) / sum - shareOf(c);
    else if (h.loss == SquaredLoss)
      term = (z[c] - *y) * (z[c] - *y), slope = 2 * (z[c] - *y);
    else if (h.loss == PoissonLoss)
      slope = expf(z[c]) - *y, term = slope + (*y > 0 ? *y * (logf(*y) - z[c]) : 0);
    else if (h.loss == QuantileLoss)
      slope = (z[c] > *y) - constants[c], term = slope * (z[c] - *y);
    else
      term = apply(Softplus, z[c], 0) - z[c] * y[c], slope = apply(Sigmoid, z[c], 0) - y[c];
    const float factor = weight * h.share / (h.loss == ClassLoss ? 1 : h.count);
    if (loss += weight > 0 ? term * factor : 0; dy)
      grad[i * h.outputs + h.output + c] = weight > 0 ? slope * factor * dy[i] : 0;
  }
  if (loss = warpSum(loss); lane == 0 && !dy)
    losses[i] = (h.output > 0 ? losses[i] : 0) + loss;
  if (lane == 0 && hits) {
    hits[i] = h.choosesClass && (h.loss == ClassLoss ? ahead == 0 : (*z > 0) == chosen);
    weights[i] = weight * (h.choosesClass ? weightOf(chosen) : 1);
  }
}

// gives each row's sum or, with y, its mean squared difference from that.
WARP_KERNEL(rowLosses, int n, float *out, const float *x, const float *y, int cols) {
  EACH_WARP(i);
  float sum = 0;
  LANES(c, cols) {
    const float d = y ? x[i * cols + c] - y[i * cols + c] : 0;
    sum += y ? d * d : x[i * cols + c];
  }
  sum = warpSum(sum);
  if (lane == 0)
    out[i] = y ? sum / cols : sum;
}

// is the gradient of the mean squared difference.
KERNEL(squaredErrorGrad, int n, float *out, const float *dy, const float *x, const float *y, int cols) {
  EACH(i);
  out[i] = (x[i] - y[i]) * (2 * dy[i / cols] / cols);
}

// gives the loss of each logit against a probability, and whether they are on one side.
KERNEL(binaryCrossEntropy, int n, float *out, float *hits, const float *z, const float *y) {
  EACH(i);
  out[i] = larger(z[i], 0) - z[i] * y[i] + log1pf(expf(-fabsf(z[i])));
  hits[i] = (z[i] > 0) == (y[i] > 0.5f);
}

// is the gradient of BinaryCrossEntropy.
KERNEL(binaryCrossEntropyGrad, int n, float *out, const float *dy, const float *z, const float *y) {
  EACH(i);
  const float e = expf(-fabsf(z[i])), tail = e / (1 + e);
  out[i] = dy[i] * (z[i] > 0 ? 1 - y[i] - tail : tail - y[i]);
}

// normalizes runs of count values that lie stride apart, and may give the logarithm.
WARP_KERNEL(softmax, int n, float *out, const float *x, int count, int stride, bool log) {
  EACH_WARP(i);
  const int first = i / stride * count * stride + i % stride;
  x += first, out += first;
  float top = -INFINITY, sum = 0;
  LANES(j, count) top = larger(top, x[j * stride]);
  top = warpMax(top);
  LANES(j, count) sum += expf(x[j * stride] - top);
  sum = warpSum(sum);
  LANES(j, count) out[j * stride] = log ? x[j * stride] - top - logf(sum) : expf(x[j * stride] - top) / sum;
}

// is the gradient of Softmax.
WARP_KERNEL(softmaxGrad, int n, float *out, const float *dy, const float *y, int count, int stride, bool log) {
  EACH_WARP(i);
  const int first = i / stride * count * stride + i % stride;
  dy += first, y += first, out += first;
  float sum = 0;
  LANES(j, count) sum += log ? dy[j * stride] : dy[j * stride] * y[j * stride];
  sum = warpSum(sum);
  LANES(j, count) out[j * stride] = log ? dy[j * stride] - expf(y[j * stride]) * sum : y[j * stride] * (dy[j * stride] - sum);
}
