// idAt returns one of some ids of float32, int32 or int64. One with a fraction gives -1.
HELPER long long idAt(In ids, int i) {
  if (ids.type != Float32)
    return ids.type == Int32 ? ((int *)ids.at)[i] : ((long long *)ids.at)[i];
  const float id = load(ids, i);
  return id >= 0 && id < 0x1p31f && id == floorf(id) ? (int)id : -1;
}

// looks up each id's row of a table, which may be of any type of weight. One that is not there gives NaN, so that all
// ranks stop, and its row of perRow ids is reported.
KERNEL(embed, int n, float *out, In ids, In table, int count, int width, int perRow, Totals *totals) {
  EACH(i);
  const long long id = idAt(ids, i / width);
  const bool known = id >= 0 && id < count;
  out[i] = known ? loadWeight(table, (int)id * width + i % width) : NAN;
  if (!known)
    totals->badToken = (u64)(i / width / perRow + 1) << 32 | __float_as_uint(ids.type == Float32 ? load(ids, i / width) : id);
}

// sets the rows of the table's gradient that tokens use. An item is 32 runs of one token. That of an id's first
// token adds up all of that id's, in order. A pass with no rows uses none.
WARP_KERNEL(embedGrad, int n, float *out, In dy, In ids, int tokens, int count, int width, const Pass *pass) {
  EACH_WARP(i);
  const int own = i % tokens, col = (i / tokens * 32 + lane) * runLength;
  const long long id = idAt(ids, own);
  Run sum = {};
  if (pass->rows == 0 || id < 0 || id >= count)
    return;
  for (int from = 0; from < tokens; from += 32) {
    for (unsigned same = __ballot_sync(allLanes, from + lane < tokens && idAt(ids, from + lane) == id); same; same &= same - 1) {
      const int token = from + __ffs(same) - 1;
      if (token < own)
        return;
      const Run more = col < width ? loadRun(dy, token * width + col, (token + 1) * width) : Run{};
      IN_RUN(j) sum.at[j] += more.at[j];
    }
  }
  if (col < width)
    storeRun(floats(out), (int)id * width + col, ((int)id + 1) * width, sum);
}

// numbers the tokens of each sequence from first on, after those of its cache. Padding gets 0.
KERNEL(positionIDs, int n, float *out, const Token *tokens, int first) {
  EACH(i);
  out[i] = i < tokens[i].end ? first + tokens[i].past + i - tokens[i].first : 0;
}

// pooled narrows a sequence to the positions that an ops.Pooling averages.
HELPER void pooled(int &first, int &end, int pooling) {
  if (first < end && pooling == 0)
    end = first + 1;
  else if (first < end && pooling == 1)
    first = end - 1;
}

// is ops.SequencePool. Without starts, all sequences have one length.
KERNEL(sequencePool, int n, float *out, In x, const int *starts, int length, int width, int pooling, const Pass *pass) {
  EACH(i);
  int row = i / width, first = row * length, end = first + length;
  if (starts && pass->sequences == 0) {
    first = end = 0;
  } else if (starts) {
    row = row < pass->sequences ? row : pass->sequences - pass->perRow + row % pass->perRow;
    first = starts[row], end = starts[row + 1];
  }
  float sum = 0;
  pooled(first, end, pooling);
  for (int token = first; token < end; token++)
    sum += load(x, token * width + i % width) / (end - first);
  out[i] = sum;
}

// is the gradient of SequencePool, which has so many rows.
KERNEL(sequencePoolGrad, int n, float *dx, const float *dy, const Token *tokens, int length, int rows, int width, int pooling, const Pass *pass) {
  EACH(i);
  Token t = tokenAt(tokens, i / width, length);
  float sum = 0;
  if (pooled(t.first, t.end, pooling); i / width >= t.first && i / width < t.end) {
    const bool repeats = tokens && t.sequence >= pass->sequences - pass->perRow;
    for (int row = t.sequence; row < rows; row += repeats ? pass->perRow : rows)
      sum += dy[row * width + i % width] / (t.end - t.first);
  }
  dx[i] = sum;
}
