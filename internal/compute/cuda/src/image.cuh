// copies every window of some images to a row of its own, with a matrix for each group of channels.
KERNEL(unfold, int n, Out windows, In x, Window w, int groups) {
  EACH(i);
  const int channels = w.channels / groups, taps = w.kernelHeight * w.kernelWidth, each = n / groups;
  const int tap = i / channels % taps, pixel = i % each / channels / taps, image = pixel / w.outWidth / w.outHeight;
  const int row = pixel / w.outWidth % w.outHeight * w.stride + tap / w.kernelWidth - w.padding;
  const int col = pixel % w.outWidth * w.stride + tap % w.kernelWidth - w.padding;
  const bool inside = row >= 0 && row < w.height && col >= 0 && col < w.width;
  store(windows, i, inside ? load(x, ((image * w.height + row) * w.width + col) * w.channels + i / each * channels + i % channels) : 0);
}

// covering visits the output pixel of each window that holds value i of the input, and the tap at which it does.
template <class Visit> HELPER void covering(const Window &w, int i, Visit visit) {
  const int pixel = i / w.channels, image = pixel / w.width / w.height;
  const int row = pixel / w.width % w.height + w.padding, col = pixel % w.width + w.padding;
  for (int down = min(row / w.stride, w.outHeight - 1); down >= 0 && row - down * w.stride < w.kernelHeight; down--) {
    for (int across = min(col / w.stride, w.outWidth - 1); across >= 0 && col - across * w.stride < w.kernelWidth; across--)
      visit((image * w.outHeight + down) * w.outWidth + across, (row - down * w.stride) * w.kernelWidth + col - across * w.stride);
  }
}

// is the gradient of Unfold, whose matrices have each values apiece.
KERNEL(fold, int n, Out dx, const float *windows, Window w, int groups, int each) {
  EACH(i);
  const int channels = w.channels / groups, taps = w.kernelHeight * w.kernelWidth;
  float sum = 0;
  windows += i % w.channels / channels * each + i % channels;
  covering(w, i, [&](int pixel, int tap) { sum += windows[(pixel * taps + tap) * channels]; });
  store(dx, i, sum);
}

// covered visits, in order, the place of each value in the window of value i of the output, until visit returns false.
template <class Visit> HELPER void covered(const Window &w, int i, Visit visit) {
  const int pixel = i / w.channels, image = pixel / w.outWidth / w.outHeight;
  const int top = pixel / w.outWidth % w.outHeight * w.stride - w.padding, left = pixel % w.outWidth * w.stride - w.padding;
  for (int row = max(top, 0); row < min(top + w.kernelHeight, w.height); row++) {
    for (int col = max(left, 0); col < min(left + w.kernelWidth, w.width); col++) {
      if (!visit(((image * w.height + row) * w.width + col) * w.channels + i % w.channels))
        return;
    }
  }
}

// takes the mean of each window, or its largest value.
KERNEL(pool, int n, Out out, In x, Window w, bool mean) {
  EACH(i);
  float y = mean ? 0 : -INFINITY;
  covered(w, i, [&](int at) {
    y = mean ? y + load(x, at) : larger(y, load(x, at));
    return true;
  });
  store(out, i, mean ? y / (w.kernelHeight * w.kernelWidth) : y);
}

// is the gradient of Pool. A largest value's goes to the first place that has it. For a mean, x and y are absent.
KERNEL(poolGrad, int n, Out dx, In dy, In x, In y, Window w) {
  EACH(i);
  float sum = 0;
  covering(w, i, [&](int pixel, int) {
    const int to = pixel * w.channels + i % w.channels;
    int first = -1;
    if (x.at && !(load(x, i) < load(y, to))) {
      covered(w, to, [&](int at) {
        first = at;
        return load(x, at) < load(y, to);
      });
    }
    if (!x.at || first == i)
      sum += load(dy, to);
  });
  store(dx, i, x.at ? sum : sum / (w.kernelHeight * w.kernelWidth));
}
