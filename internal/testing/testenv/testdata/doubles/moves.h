// PTX's instructions that move values: to and from memory, and between lanes. Each access must be aligned and in bounds.

enum Space { Global, Shared, Local, Param };

template <Space space> char *locate(Warp &w, const Operand &o, int lane, u32 bytes, bool writes) {
  const u64 address = w.address(o, lane);
  REQUIRE(address % bytes == 0);
  if constexpr (space == Global)
    return w.block->global(address, bytes, writes);
  else if constexpr (space == Shared)
    return w.block->inShared(address, bytes);
  else if constexpr (space == Local)
    return REQUIRE(address + bytes <= sizeof w.local[lane]), w.local[lane] + address;
  else
    return (char *)w.block->params + address;
}

// load and store move count values. A register may be wider than its value.
template <Space space, class T, int count> void load(Warp &w, const Instruction &in, u32 mask) {
  const Operand *o = in.operands.data(), from = o[count];
  if constexpr (space == Param) {
    const T value = *(T *)locate<space>(w, from, 0, sizeof(T), false);
    if (mask == allLanes)
      return o->bits == 64 ? (void)std::fill_n(w.at<u64>(*o), 32, value) : (void)std::fill_n(w.at<u32>(*o), 32, value);
  }
  ACTIVE(lane, mask) {
    const T *values = (T *)locate<space>(w, from, lane, count * sizeof(T), false);
    for (int i = 0; i < count; i++)
      o[i].bits == 64 ? w.at<u64>(o[i])[lane] = values[i] : w.at<u32>(o[i])[lane] = values[i];
  }
}

template <Space space, class T, int count> void store(Warp &w, const Instruction &in, u32 mask) {
  const Operand *o = in.operands.data();
  ACTIVE(lane, mask) {
    T *values = (T *)locate<space>(w, o[0], lane, count * sizeof(T), true);
    for (int i = 1; i <= count; i++)
      values[i - 1] = o[i].bits == 64 || sizeof(T) == 8 ? w.at<u64>(o[i])[lane] : w.at<u32>(o[i])[lane];
  }
}

template <Space space, class T> void defineAccess(const std::string &in, const std::string &t) {
  opcodes["ld." + in + t] = {load<space, T, 1>};
  if constexpr (space != Param)
    opcodes["st." + in + t] = {store<space, T, 1>};
  if constexpr (space <= Shared && std::is_unsigned_v<T>) {
    opcodes["ld." + in + "v2." + t] = {load<space, T, 2>}, opcodes["st." + in + "v2." + t] = {store<space, T, 2>};
    opcodes["ld." + in + "v4." + t] = {load<space, T, 4>}, opcodes["st." + in + "v4." + t] = {store<space, T, 4>};
  }
}

template <Space space> void defineSpace(const std::string &in) {
  defineAccess<space, int8_t>(in, "s8"), defineAccess<space, u16>(in, "u16"), defineAccess<space, s32>(in, "s32");
  defineAccess<space, u32>(in, "u32"), defineAccess<space, u32>(in, "f32");
  defineAccess<space, u64>(in, "u64"), defineAccess<space, u64>(in, "f64");
}

// copyToShared is cp.async, done at once. It fills what the source lacks with zeros.
static void copyToShared(Warp &w, const Instruction &in, u32 mask) {
  const Operand *o = in.operands.data();
  ACTIVE(lane, mask) {
    const u32 size = w.get<u32>(o[2], lane), given = w.get<u32>(o[3], lane);
    char *to = locate<Shared>(w, o[0], lane, size, true);
    REQUIRE(given == 0 || given == size);
    given ? memcpy(to, locate<Global>(w, o[1], lane, size, false), size) : memset(to, 0, size);
  }
}

// loadMatrices is ldmatrix of four 8×8 matrices of 16 bits, whose rows the lanes point to.
template <bool transposed> void loadMatrices(Warp &w, const Instruction &in, u32) {
  u16 rows[32][8];
  EACH_LANE(lane) memcpy(rows[lane], locate<Shared>(w, in.operands[4], lane, 16, false), 16);
  for (int matrix = 0; matrix < 4; matrix++) {
    const auto element = [&](int row, int col) -> u32 { return transposed ? rows[8 * matrix + col][row] : rows[8 * matrix + row][col]; };
    EACH_LANE(lane) w.at<u32>(in.operands[matrix])[lane] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
  }
}

template <bool butterfly> void shuffle(Warp &w, const Instruction &in, u32) {
  const Operand *from = &in.operands.back() - 3;
  REQUIRE(w.get<u32>(from[2], 0) == 31 && w.get<u32>(from[3], 0) == allLanes);
  u32 results[32];
  EACH_LANE(lane) results[lane] = w.get<u32>(from[0], (w.get<u32>(from[1], lane) ^ (butterfly ? lane : 0)) & 31);
  memcpy(w.at<u32>(in.operands[0]), results, sizeof results);
  if (in.operands.size() == 6)
    w.setPredicate(in.operands[1], allLanes, allLanes);
}

static void defineMoves() {
  defineSpace<Global>("global."), defineSpace<Global>(""), defineSpace<Shared>("shared.");
  defineSpace<Local>("local."), defineSpace<Param>("param.");
  opcodes["cp.async.ca.shared.global"] = opcodes["cp.async.cg.shared.global"] = {copyToShared};
  opcodes["ldmatrix.m8n8.x4.shared.u16"] = {loadMatrices<false>, true};
  opcodes["ldmatrix.m8n8.x4.trans.shared.u16"] = {loadMatrices<true>, true};
  opcodes["shfl.bfly.u32"] = {shuffle<true>, true}, opcodes["shfl.idx.u32"] = {shuffle<false>, true};
  opcodes["vote.ballot.u32"] = {[](Warp &w, const Instruction &in, u32) { std::fill_n(w.at<u32>(in.operands[0]), 32, *w.at<u32>(in.operands[1])); }, true};
  // Nothing is ever under way.
  for (const char *name : {"cp.async.commit_group", "cp.async.wait_group", "wgmma.fence", "wgmma.commit_group", "wgmma.wait_group",
                           "fence.proxy.async.shared::cta", "bar.warp"})
    opcodes[name] = {[](Warp &, const Instruction &, u32) {}, true};
}
