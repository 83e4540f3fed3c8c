// PTX's instructions that work on each lane's registers alone. Those that may approximate are exact.

template <class F, class R, class... A, size_t... I>
[[gnu::always_inline]] inline void applyToLanes(Warp &w, const Instruction &in, u32 mask, R (F::*)(A...) const, std::index_sequence<I...>) {
  const Operand to = in.operands[0], from[] = {in.operands[I + 1]...};
  const auto of = [&](int lane) { return F{}(w.get<A>(from[I], lane)...); };
  if constexpr (std::is_same_v<R, bool>) {
    u32 bits = 0;
    EACH_LANE(lane) bits |= u32(of(lane)) << lane;
    w.setPredicate(to, bits, mask);
  } else if (mask == allLanes) {
    Stored<R> results[32];
    EACH_LANE(lane) results[lane] = of(lane);
    memcpy(w.at<R>(to), results, sizeof results);
  } else {
    ACTIVE(lane, mask) w.at<R>(to)[lane] = of(lane);
  }
}

template <class F, class R, class... A> constexpr auto placesOf(R (F::*)(A...) const) { return std::index_sequence_for<A...>{}; }

// lanewise defines an instruction by a function of one lane's operands.
template <class F> void lanewise(const std::string &name, F) {
  opcodes[name] = {[](Warp &w, const Instruction &in, u32 mask) { applyToLanes(w, in, mask, &F::operator(), placesOf(&F::operator())); }};
}

#define OF1(name, R, A, result) lanewise(name, [](A a) -> R { return result; })
#define OF2(name, R, A, result) lanewise(name, [](A a, A b) -> R { return result; })
#define OF3(name, R, A, result) lanewise(name, [](A a, A b, R c) -> R { return result; })

template <class T> void defineOrder(const std::string &t) {
  OF2("setp.lt." + t, bool, T, a < b), OF2("setp.le." + t, bool, T, a <= b);
  OF2("setp.gt." + t, bool, T, a > b), OF2("setp.ge." + t, bool, T, a >= b);
}

template <class U> void defineIntegers() {
  using S = std::make_signed_t<U>;
  const u32 bits = 8 * sizeof(U);
  const std::string u = "u" + std::to_string(bits), s = "s" + std::to_string(bits);
  for (const std::string &t : {u, s}) {
    OF2("add." + t, U, U, a + b), OF2("sub." + t, U, U, a - b), OF1("neg." + t, U, U, -a);
    OF2("mul.lo." + t, U, U, 1u * a * b), OF3("mad.lo." + t, U, U, 1u * a * b + c);
    OF2("setp.eq." + t, bool, U, a == b), OF2("setp.ne." + t, bool, U, a != b);
    lanewise("selp." + t, [](U a, U b, bool first) { return first ? a : b; });
    OF1("mov." + t, U, U, a);
  }
  OF2("and." + u, U, U, a & b), OF2("or." + u, U, U, a | b), OF2("xor." + u, U, U, a ^ b), OF1("not." + u, U, U, ~a);
  lanewise("shl." + u, [](U a, u32 by) -> U { return by < bits ? a << by : 0; });
  lanewise("shr." + u, [](U a, u32 by) -> U { return by < bits ? a >> by : 0; });
  lanewise("shr." + s, [](S a, u32 by) -> S { return a >> (by < bits ? by : bits - 1); });
  lanewise("bfi." + u, [](U field, U into, u32 at, u32 length) -> U {
    const U mask = (length < bits ? (U(1) << length) - 1 : ~U(0)) << at;
    return (into & ~mask) | (field << at & mask);
  });
  defineOrder<U>(u), defineOrder<S>(s);
}

template <class T> void defineReals(const std::string &t) {
  OF2("add." + t, T, T, a + b), OF2("sub." + t, T, T, a - b), OF2("mul." + t, T, T, a * b), OF2("div." + t, T, T, a / b);
  OF3("fma." + t, T, T, std::fma(a, b, c)), OF1("neg." + t, T, T, -a), OF1("abs." + t, T, T, std::abs(a));
  OF1("sqrt." + t, T, T, std::sqrt(a)), OF1("rsqrt." + t, T, T, 1 / std::sqrt(a)), OF1("rcp." + t, T, T, 1 / a);
  OF2("max." + t, T, T, a != a || b > a ? b : a), OF2("min." + t, T, T, a != a || b < a ? b : a);
  OF2("setp.eq." + t, bool, T, a == b), OF2("setp.neu." + t, bool, T, a != b);
  OF2("setp.ltu." + t, bool, T, !(a >= b)), OF2("setp.leu." + t, bool, T, !(a > b));
  OF2("setp.gtu." + t, bool, T, !(a <= b)), OF2("setp.geu." + t, bool, T, !(a < b));
  OF2("setp.nan." + t, bool, T, (a != a) | (b != b)), OF2("setp.num." + t, bool, T, (a == a) & (b == b));
  OF1("cvt." + t + ".s32", T, s32, a), OF1("cvt." + t + ".u32", T, u32, a);
  OF1("cvt." + t + ".s64", T, s64, a), OF1("cvt." + t + ".s16", T, s16, a);
  defineOrder<T>(t);
  for (const std::string name : {"mov.", "selp."})
    opcodes[name + t] = opcodes[name + "u" + t.substr(1)];
}

// toward rounds x in the direction of a goal.
inline f32 toward(f64 x, f32 goal) {
  const f32 near = x;
  return (goal < near && near > x) || (goal > near && near < x) ? std::nextafter(near, goal) : near;
}

inline s32 saturated(f32 x) { return x != x ? 0 : x >= 0x1p31f ? INT32_MAX : x <= -0x1p31f ? INT32_MIN : (s32)x; }

#define ON_PREDICATES(name, result)                                                                      \
  opcodes[name ".pred"] = {[](Warp &w, const Instruction &in, u32 mask) {                                \
    [[maybe_unused]] const u32 a = *w.at<u32>(in.operands[1]), b = *w.at<u32>(in.operands.back());       \
    w.setPredicate(in.operands[0], result, mask);                                                        \
  }}

// A move with a pair of registers joins them, or splits one into them.
template <class Whole, class Half> void definePairs(const std::string &t) {
  lanewise("join." + t, [](Half low, Half high) -> Whole { return (Whole)high << 8 * sizeof(Half) | low; });
  opcodes["split." + t] = {[](Warp &w, const Instruction &in, u32 mask) {
    ACTIVE(lane, mask) {
      const Whole whole = w.get<Whole>(in.operands[2], lane);
      w.at<Half>(in.operands[0])[lane] = Half(whole), w.at<Half>(in.operands[1])[lane] = whole >> 8 * sizeof(Half);
    }
  }};
}

static void defineArithmetic() {
  defineIntegers<u16>(), defineIntegers<u32>(), defineIntegers<u64>(), defineReals<f32>("f32"), defineReals<f64>("f64");
  definePairs<u32, u16>("u32"), definePairs<u64, u32>("u64");
  ON_PREDICATES("mov", a), ON_PREDICATES("not", ~a), ON_PREDICATES("and", a & b), ON_PREDICATES("or", a | b), ON_PREDICATES("xor", a ^ b);

  OF2("min.s32", s32, s32, std::min(a, b)), OF2("max.s32", s32, s32, std::max(a, b));
  // Doubles divide such numbers exactly, several at a time, and with no trap.
  OF2("div.s32", s32, s32, (f64)a / b), OF2("rem.s32", u32, s32, a - (u32)(s32)((f64)a / b) * b);
  OF2("mul.wide.s32", s64, s32, (s64)a * b), OF2("mul.wide.u32", u64, u32, (u64)a * b);
  OF3("mad.wide.s32", u64, s32, (s64)a * b + c), OF3("mad.wide.u32", u64, u32, (u64)a * b + c);
  OF3("bfe.u32", u32, u32, a >> b & ((1ull << c) - 1)), OF3("bfe.s32", s32, u32, s32(a << (32 - b - c)) >> (32 - c));
  OF1("bfind.shiftamt.u32", u32, u32, a ? std::countl_zero(a) : ~0u);
  lanewise("brev.u32", [](u32 a) {
    u32 reversed = 0;
    EACH_LANE(bit) reversed |= (a >> bit & 1) << (31 - bit);
    return reversed;
  });

  OF1("ex2.f32", f32, f32, exp2f(a));
  OF2("add.rz.f32", f32, f32, toward((f64)a + b, 0)), OF3("fma.rm.f32", f32, f32, toward((f64)a * b + c, -INFINITY));
  OF3("fma.bf16x2", u32, u32,
      toBF16(fromBF16(a) * fromBF16(b) + fromBF16(c)) | (u32)toBF16(fromBF16(a >> 16) * fromBF16(b >> 16) + fromBF16(c >> 16)) << 16);

  OF1("cvt.s16.s8", s16, u32, (int8_t)a), OF1("cvt.u16.u32", u16, u32, a), OF1("cvt.u16.u64", u16, u64, a), OF1("cvt.u32.u16", u32, u16, a);
  OF1("cvt.u32.u64", u32, u64, a), OF1("cvt.u64.u32", u64, u32, a), OF1("cvt.s64.s32", s64, s32, a);
  OF1("cvt.f64.f32", f64, f32, a), OF1("cvt.f32.f64", f32, f64, a), OF1("cvt.sat.f32.f32", f32, f32, a > 1 ? 1 : a > 0 ? a : 0);
  OF1("cvt.rmi.f32.f32", f32, f32, floorf(a)), OF1("cvt.rpi.f32.f32", f32, f32, ceilf(a));
  OF1("cvt.rni.f32.f32", f32, f32, rintf(a)), OF1("cvt.rzi.f32.f32", f32, f32, truncf(a));
  OF1("cvt.rni.s32.f32", s32, f32, saturated(rintf(a))), OF1("cvt.rzi.s32.f32", s32, f32, saturated(a));
  OF1("cvt.bf16.f32", u16, f32, toBF16(a)), OF1("cvt.f32.bf16", f32, u16, fromBF16(a));
  OF2("cvt.bf16x2.f32", u32, f32, (u32)toBF16(a) << 16 | toBF16(b)), OF1("cvt.rna.tf32.f32", u32, u32, (a + 0x1000) & ~0x1fffu);
  OF1("cvt.f16.f32", u16, f32, std::bit_cast<u16>((_Float16)a)), OF1("cvt.f32.f16", f32, u16, std::bit_cast<_Float16>(a));
  for (const char *name : {"cvta.local.u64", "cvta.to.local.u64", "cvta.to.global.u64"})
    opcodes[name] = opcodes["mov.u64"];
}
