// PTX's matrix instructions, with the layouts that its manual gives. A lane has some values of row lane/4 and of the row
// 8 below that.

// multiplyTile sets 16×8 results to a·b, plus c unless that is null. Both are four registers.
template <int depth> void multiplyTile(Warp &w, const Operand *d, const Operand *c, const f32 (&a)[16][depth], const f32 (&b)[depth][8]) {
  f32 sums[16][8] = {};
  for (int row = 0; row < 16; row++) {
    for (int k = 0; k < depth; k++) {
      for (int col = 0; col < 8; col++)
        sums[row][col] += a[row][k] * b[k][col];
    }
  }
  for (int i = 0; i < 4; i++)
    EACH_LANE(lane) w.at<f32>(d[i])[lane] = sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2] + (c ? w.get<f32>(c[i], lane) : 0);
  if (w.block->traffic)
    w.block->traffic->operations += 2 * 16 * 8 * depth;
}

// fragment visits the values of one register with their places along the depth: two of bf16, or one of TF32.
template <int depth, class Visit> void fragment(Warp &w, const Operand &o, int half, Visit visit) {
  EACH_LANE(lane) {
    const u32 bits = w.get<u32>(o, lane);
    if (const int k = (half * 4 + lane % 4) * depth / 8; depth == 16)
      visit(lane / 4, k, fromBF16(bits)), visit(lane / 4, k + 1, fromBF16(bits >> 16));
    else
      visit(lane / 4, k, std::bit_cast<f32>(bits & ~0x1fffu));
  }
}

template <int depth> void leftOperand(Warp &w, const Operand *registers, f32 (&a)[16][depth]) {
  for (int i = 0; i < 4; i++)
    fragment<depth>(w, registers[i], i / 2, [&](int row, int k, f32 value) { a[row + i % 2 * 8][k] = value; });
}

template <int depth> void mma(Warp &w, const Instruction &in, u32) {
  f32 a[16][depth], b[depth][8];
  leftOperand(w, &in.operands[4], a);
  for (int i = 0; i < 2; i++)
    fragment<depth>(w, in.operands[8 + i], i, [&](int col, int k, f32 value) { b[k][col] = value; });
  multiplyTile(w, &in.operands[0], &in.operands[10], a, b);
}

// described reads a bf16 value of the swizzled matrix in shared memory that one of wgmma's descriptors stands for.
static f32 described(Warp &w, u64 descriptor, bool transposed, u32 across, u32 k) {
  const u32 start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4, stride = (descriptor >> 32 & 0x3fff) << 4;
  const u32 swizzle = descriptor >> 62, width = 256 >> swizzle;
  REQUIRE(swizzle > 0 && (descriptor >> 49 & 7) == 0);
  const u32 address = start + (transposed ? 2 * across % width + 2 * across / width * leading + k % 8 * width + k / 8 * stride
                                          : across / 8 * stride + across % 8 * width + 2 * k);
  return fromBF16(*(u16 *)w.block->inShared(address ^ (address >> 7 & (width / 16 - 1)) << 4, 2));
}

// wgmma does one warp's 16 of the 64 rows. Its left operand is a descriptor, or four registers.
template <int cols> void wgmma(Warp &w, const Instruction &in, u32) {
  const Operand *d = in.operands.data(), *left = d + cols / 2;
  const bool inRegisters = left->bits == 32;
  const Operand *right = left + (inRegisters ? 4 : 1);
  REQUIRE(w.get<u32>(right[2], 0) == 1 && w.get<u32>(right[3], 0) == 1);
  f32 a[16][16], b[16][8];
  if (inRegisters)
    leftOperand(w, left, a);
  for (int i = 0; i < 256 && !inRegisters; i++)
    a[i / 16][i % 16] = described(w, w.get<u64>(*left, 0), w.get<u32>(right[4], 0), w.index % 4 * 16 + i / 16, i % 16);
  for (int first = 0; first < cols; first += 8, d += 4) {
    for (int i = 0; i < 128; i++)
      b[i / 8][i % 8] = described(w, w.get<u64>(*right, 0), w.get<u32>(in.operands.back(), 0), first + i % 8, i / 8);
    multiplyTile(w, d, w.get<bool>(right[1], 0) ? d : nullptr, a, b);
  }
}

static void defineTensorCores() {
  opcodes["mma.m16n8k16.row.col.f32.bf16.bf16.f32"] = {mma<16>, true};
  opcodes["mma.m16n8k8.row.col.f32.tf32.tf32.f32"] = {mma<8>, true};
  opcodes["wgmma.mma_async.m64n32k16.f32.bf16.bf16"] = {wgmma<32>, true};
  opcodes["wgmma.mma_async.m64n64k16.f32.bf16.bf16"] = {wgmma<64>, true};
  opcodes["wgmma.mma_async.m64n128k16.f32.bf16.bf16"] = {wgmma<128>, true};
}
