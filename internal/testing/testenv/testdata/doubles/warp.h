// The state of the interpreter of PTX, which runs the 32 lanes of a warp at once.

#include <bit>
#include <cmath>
#include <cstdint>
#include <map>
#include <unordered_set>

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using f32 = float;
using f64 = double;

const u32 allLanes = ~0u;
// With this bit set an address is not canonical, so the processor refuses it.
const u64 onDevice = 1ull << 56;
// Shared memory starts here, so that a null pointer is outside it.
const u32 sharedBase = 1024;

#define EACH_LANE(lane) for (int lane = 0; lane < 32; lane++)
#define ACTIVE(lane, mask) for (u32 left = mask, lane; left && (lane = std::countr_zero(left), true); left &= left - 1)

// An Operand is a place in a warp's registers, in bytes. A constant has one for 32 bits and one for 64. A predicate has a
// bit for each lane, and all other registers of under 64 bits have 32.
struct Operand {
  u32 narrow, wide;
  int bits;   // of a register, or 0
  s64 offset; // of an address
};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp &, const Instruction &, u32 mask);

struct Instruction {
  enum { Plain, Convergent, Branch, Barrier, Return } kind = Plain;
  Handler run = nullptr;
  int guard = -1; // the place of its predicate
  u32 negated = 0;
  int target = 0; // of a branch
  std::vector<Operand> operands;
};

// Traffic counts what one launch does. Each 16 bytes that it reads, and each that it writes, count once.
struct Traffic {
  std::unordered_set<u64> pieces;
  u64 operations = 0;
};

// A Block is what its warps share.
struct Block {
  const char *params;
  std::vector<char> shared;
  Traffic *traffic; // or null

  // These are the bounds of the allocation that was used last.
  u64 start = 0, end = 0;
  void find(u64 address);

  char *global(u64 address, u32 bytes, bool writes) {
    if (address < start || address + bytes > end)
      find(address), REQUIRE(address + bytes <= end);
    if (traffic)
      traffic->pieces.insert(address / 16 * 2 + writes);
    return (char *)(address - onDevice);
  }

  char *inShared(u32 address, u32 bytes) {
    REQUIRE(address >= sharedBase && address - sharedBase + bytes <= shared.size());
    return &shared[address - sharedBase];
  }
};

template <class T> using Stored = std::conditional_t<sizeof(T) == 8 || std::is_same_v<T, f32>, T, u32>;

struct Warp {
  Block *block;
  char *registers;
  int index;
  char local[32][64];

  // The active lanes are at pc. Each that is waiting is at its own, and those that are also blocked need the others.
  int pc, pcs[32];
  u32 active, waiting, blocked;

  template <class T> Stored<T> *at(const Operand &o) { return (Stored<T> *)(registers + (sizeof(T) == 8 ? o.wide : o.narrow)); }

  template <class T> T get(const Operand &o, int lane) {
    if constexpr (std::is_same_v<T, bool>)
      return *at<u32>(o) >> lane & 1;
    else
      return at<T>(o)[lane];
  }

  void setPredicate(const Operand &o, u32 bits, u32 mask) { *at<u32>(o) = (*at<u32>(o) & ~mask) | (bits & mask); }

  u64 address(const Operand &o, int lane) { return (o.bits == 32 ? at<u32>(o)[lane] : at<u64>(o)[lane]) + o.offset; }
};

inline f32 fromBF16(u32 bits) { return std::bit_cast<f32>(bits << 16); }
inline u16 toBF16(f32 x) {
  const u32 bits = std::bit_cast<u32>(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// An Opcode is found by its name, without the modifiers that make no difference here.
struct Opcode {
  Handler run;
  bool convergent = false;
};
static std::map<std::string, Opcode> opcodes;
