// An interpreter of the PTX that Gyre ships. It knows only the instructions that nvcc and Triton use there, and ends the
// process at any other. Blocks run one by one, the last first, and so do a block's warps from barrier to barrier.

#include "warp.h"

#include "arithmetic.h"
#include "moves.h"
#include "tensorcores.h"

// words splits text at any of some characters.
static std::vector<std::string> words(std::string_view text, const char *separators) {
  std::vector<std::string> all;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != text.npos; at += all.back().size())
    all.emplace_back(text.substr(at, text.find_first_of(separators, at) - at));
  return all;
}

struct CUmod_st {
  std::string text;
  std::map<std::string, u64> symbols;
  u32 staticShared = 0;
};

struct CUfunc_st {
  CUmod_st *module;
  std::string name;
  std::string_view header, body;
  u32 mostShared = 48 << 10;

  // These are set at its first launch.
  std::vector<std::pair<u32, u32>> params; // the offset and the size of each
  u32 threads = 0, ownShared = 0;
  bool exactThreads = false;
  std::vector<Instruction> code;
  std::vector<char> initial; // registers, with the constants
  std::vector<std::vector<char>> spare;
  std::map<std::string, Operand> named;
  std::map<std::string, int> widths; // of registers, by their names less the number

  u32 reserve(u32 bytes) { return initial.resize(initial.size() + bytes, -1), initial.size() - bytes; }

  Operand constant(u64 value) {
    const Operand o = {reserve(128), reserve(256), 0, 0};
    std::fill_n((u32 *)&initial[o.narrow], 32, value), std::fill_n((u64 *)&initial[o.wide], 32, value);
    return o;
  }

  Operand operand(const std::string &word) {
    if (const auto known = named.find(word); known != named.end())
      return known->second;
    if (word[0] == '%') {
      const int bits = word.find("id.") != word.npos ? 32 : widths.at(word.substr(0, word.find_last_not_of("0123456789") + 1));
      const u32 place = reserve(bits == 64 ? 256 : 128);
      return named[word] = {place, place, bits, 0};
    } else if (word.starts_with("__local_depot")) {
      return named[word] = constant(0);
    } else if (module->symbols.count(word)) {
      return named[word] = constant(module->symbols[word]);
    }
    const bool real = word.starts_with("0f") || word.starts_with("0d");
    REQUIRE(isdigit(word[word[0] == '-']));
    return named[word] = constant(strtoull(word.c_str() + 2 * real, nullptr, real ? 16 : 0));
  }

  void parseHeader() {
    u32 end = 0;
    for (const std::string &line : words(header, "\n")) {
      const auto w = words(line, " \t,[]");
      if (w[0] == ".maxntid" || w[0] == ".reqntid") {
        threads = stoi(w[1]), exactThreads = w[0] == ".reqntid";
      } else if (w[0] == ".param") {
        const bool array = w[1] == ".align";
        const u32 size = array ? stoi(w.back()) : stoi(w[1].substr(2)) / 8;
        named[w[w.size() - 1 - array]] = constant(end);
        params.push_back({end, size}), end += (size + 15) & ~15;
      }
    }
  }

  // plainName drops the modifiers that make no difference here, and takes untyped bits for unsigned.
  static std::string plainName(const std::string &opcode) {
    static const std::unordered_set<std::string> dropped = {"rn", "approx", "full", "ftz", "uni", "nc", "sync", "aligned"};
    std::string name;
    for (const std::string &part : words(opcode, ".")) {
      if (!dropped.count(part))
        name += (name.empty() ? "" : ".") + (part[0] == 'b' && isdigit(part[1]) ? "u" + part.substr(1) : part);
    }
    return name;
  }

  // parseInstruction returns the label of a branch.
  std::string parseInstruction(std::vector<std::string> w) {
    Instruction &in = code.emplace_back();
    if (w[0][0] == '@') {
      in.negated = w[0][1] == '!' ? allLanes : 0;
      in.guard = operand(w[0].substr(in.negated ? 2 : 1)).narrow, w.erase(w.begin());
    }
    std::string opcode = plainName(w[0]);
    if (opcode == "bra")
      return in.kind = Instruction::Branch, w[1];
    if (opcode == "ret" || opcode == "bar")
      return in.kind = opcode == "ret" ? Instruction::Return : Instruction::Barrier, "";
    for (size_t i = 1; i < w.size(); i++) {
      const size_t plus = w[i].find('+');
      if (plus > 0)
        in.operands.push_back(operand(w[i].substr(0, plus)));
      if (plus != w[i].npos)
        in.operands.back().offset = stoll(plus + 1 < w[i].size() ? w[i].substr(plus + 1) : w[++i]);
    }
    if (opcode.starts_with("mov.") && in.operands.size() == 3)
      opcode.replace(0, 3, in.operands[0].bits == stoi(opcode.substr(5)) ? "join" : "split");
    if (!opcodes.count(opcode))
      misuse("the interpreter lacks %s, which %s has", w[0].c_str(), name.c_str());
    in.run = opcodes[opcode].run, in.kind = opcodes[opcode].convergent ? Instruction::Convergent : Instruction::Plain;
    return "";
  }

  void parse() {
    if (opcodes.empty())
      defineArithmetic(), defineMoves(), defineTensorCores();
    parseHeader();
    for (const char *special : {"%tid.x", "%ntid.x", "%ctaid.x", "%ctaid.y", "%nctaid.x", "%nctaid.y"})
      operand(special);
    std::map<std::string, int> labels;
    std::vector<std::string> targets;
    for (const std::string &line : words(body, "\n")) {
      for (const std::string &statement : words(line.substr(0, line.find("//")), ";")) {
        const auto w = words(statement, " \t,{}[]|");
        if (w.empty()) {
        } else if (w[0] == ".reg") {
          widths[w[2].substr(0, w[2].find('<'))] = w[1] == ".pred" ? 1 : stoi(w[1].substr(2));
        } else if (w[0] == ".shared") {
          named[w[4]] = constant(sharedBase + module->staticShared + ownShared), ownShared += stoi(w[5]);
        } else if (w[0].back() == ':') {
          labels[w[0].substr(0, w[0].size() - 1)] = code.size();
        } else if (w[0][0] != '.') {
          targets.push_back(parseInstruction(w));
        }
      }
    }
    for (size_t i = 0; i < code.size(); i++)
      code[i].target = targets[i].empty() ? 0 : labels.at(targets[i]);
  }
};

static void park(Warp &w, u32 lanes, int pc) {
  ACTIVE(lane, lanes) w.pcs[lane] = pc;
  w.waiting |= lanes;
}

// resume activates the earliest of the lanes that wait and are not blocked, which brings a warp together again after it
// has diverged. It returns where the next of them is.
static int resume(Warp &w) {
  int next = INT32_MAX;
  REQUIRE(w.waiting != w.blocked || !w.waiting); // or some lanes wait for others that never come
  w.pc = INT32_MAX, w.active = 0;
  ACTIVE(lane, w.waiting & ~w.blocked) w.pc = std::min(w.pc, w.pcs[lane]);
  ACTIVE(lane, w.waiting) {
    if (w.pcs[lane] == w.pc)
      w.active |= 1u << lane;
    else if (!(w.blocked >> lane & 1))
      next = std::min(next, w.pcs[lane]);
  }
  w.waiting &= ~w.active, w.blocked &= ~w.active;
  return next;
}

// runWarp returns at a barrier, or with false at the warp's end.
static bool runWarp(const CUfunc_st &kernel, Warp &w) {
  for (int next = INT32_MAX; w.active;) {
    if (w.pc >= next) {
      park(w, w.active, w.pc), next = resume(w);
      continue;
    }
    const Instruction &in = kernel.code[w.pc];
    const u32 mask = in.guard < 0 ? w.active : w.active & (*(u32 *)(w.registers + in.guard) ^ in.negated);
    if (in.kind == Instruction::Plain) {
      if (w.pc++; mask)
        in.run(w, in, mask);
    } else if (in.kind == Instruction::Branch && (mask == 0 || mask == w.active)) {
      w.pc = mask ? in.target : w.pc + 1;
    } else if (in.kind == Instruction::Branch || in.kind == Instruction::Return) {
      park(w, in.kind == Instruction::Branch ? mask : 0, in.target), park(w, w.active & ~mask, w.pc + 1), next = resume(w);
    } else if (w.waiting) {
      w.blocked |= w.active, park(w, w.active, w.pc);
      u32 here = 0;
      ACTIVE(lane, w.waiting) here |= u32(w.pcs[lane] == w.pc) << lane;
      w.blocked = here == w.waiting ? 0 : w.blocked, next = resume(w);
    } else if (REQUIRE(mask == allLanes), w.pc++; in.kind == Instruction::Barrier) {
      return true;
    } else {
      in.run(w, in, mask);
    }
  }
  return false;
}

struct Grid {
  u32 blocks, layers, threads, shared;
};

static void runGrid(CUfunc_st &kernel, Grid grid, const char *params, Traffic *traffic) {
  Block block = {params, {}, traffic};
  const int count = grid.threads / 32;
  std::vector<Warp> warps(count);
  std::vector<std::vector<char>> held(count);
  const Operand special[] = {kernel.named["%tid.x"], kernel.named["%ntid.x"], kernel.named["%ctaid.x"],
                             kernel.named["%ctaid.y"], kernel.named["%nctaid.x"], kernel.named["%nctaid.y"]};
  for (u32 at = grid.blocks * grid.layers; at-- > 0;) {
    block.shared.assign(kernel.module->staticShared + kernel.ownShared + grid.shared, -1);
    for (int waiting = count, round = 0; waiting > 0; round++) {
      waiting = 0;
      for (int i = count - 1; i >= 0; i--) {
        Warp &w = warps[i];
        if (round == 0) {
          if (kernel.spare.empty())
            kernel.spare.push_back(kernel.initial);
          held[i] = std::move(kernel.spare.back()), kernel.spare.pop_back();
          w.block = &block, w.registers = held[i].data(), w.index = i, w.pc = w.waiting = w.blocked = 0, w.active = allLanes;
          const u32 values[] = {32u * i, grid.threads, at % grid.blocks, at / grid.blocks, grid.blocks, grid.layers};
          for (int j = 0; j < 6; j++)
            EACH_LANE(lane) w.at<u32>(special[j])[lane] = values[j] + (j == 0 ? lane : 0);
        }
        if (runWarp(kernel, w))
          waiting++;
        else
          kernel.spare.push_back(std::move(held[i]));
      }
      REQUIRE(waiting == 0 || waiting == count); // all come to a barrier, or none
    }
  }
}
