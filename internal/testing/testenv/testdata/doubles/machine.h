// What the doubles of NVIDIA's libraries share. They are built against NVIDIA's own headers, and end the process at any
// misuse, also at some that real hardware would forgive.
//
// GYRE_DOUBLE_MACHINE names a folder. Its file "gpus" has a line for each card, and after it for each of its MIG slices:
// UUID, name, MiB, and the CPU that is near. A file named as a UUID makes that GPU a lost one. With
// ".ecc" added only NVML notices, and with ".spoiled" only the next process to wait for it, which is then past using it.
// A card named "Old" has compute capability 7.0, one named "Ampere" 8.6, and any other 9.0. If there is a file "launches", each
// launch adds a line to it, with its name, the bytes that it has moved, and the operations of its matrix products.

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <functional>
#include <string>
#include <unistd.h>
#include <vector>

[[noreturn]] inline void misuse(const char *format, ...) {
  va_list args;
  va_start(args, format);
  fputs("misuse of the GPU: ", stderr), vfprintf(stderr, format, args), fputs("\n", stderr);
  _exit(70);
}

#define REQUIRE(condition) ((condition) ? (void)0 : misuse("%s: %s does not hold", __func__, #condition))

inline std::string setting(const char *name) { return getenv(name) ? getenv(name) : ""; }

inline std::string inMachine(const std::string &name) { return setting("GYRE_DOUBLE_MACHINE") + "/" + name; }

struct Card {
  char uuid[64], name[64];
  size_t mebibytes;
  int cpu, parent; // the place of a slice's card, or -1

  bool lost() const { return access(inMachine(uuid).c_str(), F_OK) == 0; }
};

inline std::vector<Card> readCards() {
  std::vector<Card> cards;
  if (FILE *file = fopen(inMachine("gpus").c_str(), "r")) {
    int whole = -1;
    for (Card c; fscanf(file, "%63s %63s %zu %d", c.uuid, c.name, &c.mebibytes, &c.cpu) == 4; cards.push_back(c)) {
      if (c.parent = whole; strncmp(c.uuid, "MIG", 3) != 0)
        c.parent = -1, whole = cards.size();
    }
    fclose(file);
  }
  return cards;
}

// Work returns false while it must wait for another process.
using Work = std::function<bool()>;

// The driver's double gives the others these.
struct CUstream_st;
#ifdef IN_DRIVER
extern "C" void doubleEnqueue(CUstream_st *stream, Work work);
extern "C" void *doubleResolve(const void *address, size_t bytes);
extern "C" void doubleRelease(CUstream_st *stream);
extern "C" const Card &doubleCard();
// doubleOwn counts objects that must be destroyed, and doubleCount what a launch has done.
extern "C" void doubleOwn(int objects);
extern "C" void doubleCount(const char *name, size_t bytes, size_t operations);
#else
#define OF_DRIVER(name, type) static const auto name = (type)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name)
OF_DRIVER(doubleEnqueue, void (*)(CUstream_st *, Work));
OF_DRIVER(doubleResolve, void *(*)(const void *, size_t));
OF_DRIVER(doubleRelease, void (*)(CUstream_st *));
OF_DRIVER(doubleCard, const Card &(*)());
OF_DRIVER(doubleOwn, void (*)(int));
OF_DRIVER(doubleCount, void (*)(const char *, size_t, size_t));
#endif
