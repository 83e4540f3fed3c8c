// The driver's double. It interprets the PTX of Gyre's kernels, and only when a stream is waited for. The host cannot touch its
// device addresses, fresh memory holds NaN, every access is checked, and nothing may outlive the last stream.
// GYRE_DOUBLE_DRIVER sets its version, and GYRE_DOUBLE_WRONG lists kernels whose first result it spoils.

#include <algorithm>
#include <cuda.h>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <sys/mman.h>
#include <thread>

#define IN_DRIVER
#include "machine.h"
#include "ptx.h"

struct CUgraph_st : std::vector<Work> {};
struct CUgraphExec_st : std::vector<Work> {};
struct CUstream_st {
  std::deque<Work> queue;
  size_t done = 0;
  CUgraph_st *capture = nullptr;
  std::shared_ptr<bool> alive = std::make_shared<bool>(true);
};
struct CUevent_st {
  CUstream stream = nullptr;
  size_t place = 0;
};

static std::recursive_mutex mutex;
static std::vector<Card> all, visible;
static std::vector<CUstream> streams;
static std::map<size_t, size_t> allocations, pins, variables; // their sizes
static size_t allocated, handles;
static bool spoiled;
static thread_local int contexts, capturing;

const size_t page = 4096;

#define LOCKED std::lock_guard<std::recursive_mutex> guard(mutex)
#define IN_CONTEXT \
  LOCKED;          \
  REQUIRE(contexts > 0)
#define OUTSIDE_CAPTURE \
  IN_CONTEXT;           \
  REQUIRE(capturing == 0)

static bool within(const std::map<size_t, size_t> &blocks, size_t address, size_t bytes) {
  auto block = blocks.upper_bound(address);
  return block != blocks.begin() && (--block, address + bytes <= block->first + block->second);
}

void *doubleResolve(const void *address, size_t bytes) {
  REQUIRE(within(allocations, (size_t)address, bytes));
  return (void *)((size_t)address - onDevice);
}

void Block::find(u64 address) {
  const auto &blocks = within(variables, address, 1) ? variables : allocations;
  REQUIRE(within(blocks, address, 1));
  const auto found = --blocks.upper_bound(address);
  start = found->first, end = start + found->second;
}

void doubleOwn(int objects) {
  IN_CONTEXT;
  handles += objects;
}

static bool counting() { return access(inMachine("launches").c_str(), F_OK) == 0; }

void doubleCount(const char *name, size_t bytes, size_t operations) {
  if (FILE *file = counting() ? fopen(inMachine("launches").c_str(), "a") : nullptr)
    fprintf(file, "%s %zu %zu\n", name, bytes, operations), fclose(file);
}

static int capability(const Card &card) { return strcmp(card.name, "Old") == 0 ? 70 : strcmp(card.name, "Ampere") == 0 ? 86 : 90; }

const Card &doubleCard() {
  IN_CONTEXT;
  return visible[0].parent < 0 ? visible[0] : all[visible[0].parent];
}

void doubleEnqueue(CUstream stream, Work work) {
  IN_CONTEXT;
  REQUIRE(std::count(streams.begin(), streams.end(), stream) == 1);
  if (stream->capture)
    stream->capture->push_back(work);
  else
    stream->queue.push_back(work);
}

static bool advance(CUstream stream, size_t place) {
  for (; stream->done < place; stream->done++, stream->queue.pop_front()) {
    if (!stream->queue.front()())
      return false;
  }
  return true;
}

// doubleRelease lets a stream's work so far go on by itself, since other processes wait for it.
void doubleRelease(CUstream stream) {
  IN_CONTEXT;
  std::thread([stream, place = stream->done + stream->queue.size(), mine = stream->alive] {
    for (;; usleep(500)) {
      LOCKED;
      if (!*mine || spoiled || visible[0].lost() || advance(stream, place))
        return;
    }
  }).detach();
}

static CUresult await(CUstream stream, size_t place, bool block) {
  OUTSIDE_CAPTURE;
  if (visible[0].lost())
    return CUDA_ERROR_ECC_UNCORRECTABLE;
  if ((spoiled = spoiled || unlink(inMachine(std::string(visible[0].uuid) + ".spoiled").c_str()) == 0))
    return CUDA_ERROR_ILLEGAL_ADDRESS;
  if (advance(stream, place))
    return CUDA_SUCCESS;
  REQUIRE(!block); // it would hang if the other process died
  return CUDA_ERROR_NOT_READY;
}

static void requireIdle() {
  for (CUstream stream : streams)
    REQUIRE(stream->queue.empty() || streams.size() > 2 || spoiled || visible[0].lost()); // another model's streams may be busy
}

CUresult cuDriverGetVersion(int *version) {
  *version = getenv("GYRE_DOUBLE_DRIVER") ? atoi(getenv("GYRE_DOUBLE_DRIVER")) : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_ECC_UNCORRECTABLE ? "uncorrectable ECC error encountered" : error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "error";
  return CUDA_SUCCESS;
}

// As in CUDA, the best card comes first, which is not NVML's order.
CUresult cuInit(unsigned flags) {
  LOCKED;
  REQUIRE(flags == 0);
  if (visible.empty()) {
    std::vector<Card> ordered = all = readCards();
    std::stable_sort(ordered.begin(), ordered.end(), [](auto &a, auto &b) { return a.mebibytes > b.mebibytes; });
    if (std::string list = setting("CUDA_VISIBLE_DEVICES"); getenv("CUDA_VISIBLE_DEVICES")) {
      for (char *name = strtok(list.data(), ","); name; name = strtok(nullptr, ",")) {
        for (size_t i = 0; i < ordered.size(); i++) {
          if (name == std::to_string(i) || (strlen(name) > 4 && strncmp(name, ordered[i].uuid, strlen(name)) == 0))
            visible.push_back(ordered[i]);
        }
      }
    } else {
      visible = ordered;
    }
  }
  return visible.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { return *count = visible.size(), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int index) { return *device = index + 100, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { return snprintf(name, size, "%s", visible.at(device - 100).name), CUDA_SUCCESS; }

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  const Card &card = visible.at(device - 100);
  const char *text = (card.parent < 0 ? card : all[card.parent]).uuid + 3;
  for (char &byte : uuid->bytes)
    text += *text == '-', sscanf(text, "%2hhx", &byte), text += 2;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const int both = capability(visible.at(device - 100));
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? both % 10 : both / 10;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  REQUIRE(device == 100);
  return *context = (CUcontext)&mutex, visible[0].mebibytes > 1 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxPushCurrent(CUcontext context) { return REQUIRE(context == (CUcontext)&mutex), contexts++, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *) { return REQUIRE(contexts > 0), contexts--, CUDA_SUCCESS; }

CUresult cuCtxSynchronize() {
  OUTSIDE_CAPTURE;
  for (CUstream stream : streams) {
    if (CUresult result = cuStreamSynchronize(stream))
      return result;
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *loaded, const void *image) {
  OUTSIDE_CAPTURE;
  CUmod_st &module = *(*loaded = new CUmod_st{(const char *)image});
  const auto has = [&](const char *text) { return module.text.find(text) != module.text.npos; };
  // The driver must be new enough for the PTX, and no sum may depend on the order of threads.
  REQUIRE(has(".version 8.2\n") && !has("atom.") && !has("\tred."));
  REQUIRE(has("\n.target sm_80\n") || (has("\n.target sm_90a\n") && capability(visible[0]) == 90));
  for (const std::string &line : words(std::string_view(module.text).substr(0, module.text.find(".entry")), "\n")) {
    const auto w = words(line, " \t[]{},=;");
    if (w.size() > 5 && w[0] == ".global") {
      char *bytes = new char[stoi(w[5])]{};
      std::transform(w.begin() + 6, w.end(), bytes, [](auto &number) { return stoi(number); });
      variables[module.symbols[w[4]] = (size_t)bytes + onDevice] = stoi(w[5]);
    } else if (w.size() > 5 && w[0] == ".shared") {
      module.symbols[w[4]] = sharedBase + module.staticShared, module.staticShared += stoi(w[5]);
    } else if (w.size() > 5 && w[0] == ".extern") {
      module.symbols[w[5]] = sharedBase + module.staticShared;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  OUTSIDE_CAPTURE;
  const std::string_view text = module->text;
  const size_t start = text.find(".entry " + std::string(name) + "("), body = text.find("\n{\n", start);
  if (start == text.npos)
    return CUDA_ERROR_NOT_FOUND;
  *function = new CUfunc_st{module, name, text.substr(start, body - start), text.substr(body, text.find("\n}\n", body) - body)};
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction kernel, CUfunction_attribute attribute, int value) {
  OUTSIDE_CAPTURE;
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= (capability(visible[0]) == 90 ? 227 : 99) << 10);
  return kernel->mostShared = value, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned layers, unsigned blocksZ, unsigned threads, unsigned threadsY, unsigned threadsZ,
                        unsigned shared, CUstream stream, void **params, void **extra) {
  IN_CONTEXT;
  if (kernel->code.empty())
    kernel->parse();
  REQUIRE(blocks > 0 && layers > 0 && layers < 65536 && blocksZ * threadsY * threadsZ == 1 && shared <= kernel->mostShared && !extra);
  REQUIRE(threads == kernel->threads);
  std::string arguments(kernel->params.back().first + kernel->params.back().second, 0);
  for (size_t i = 0; auto [offset, size] : kernel->params)
    memcpy(&arguments[offset], params[i++], size);
  // A plain kernel's first parameter is the number of its items.
  const bool fused = kernel->exactThreads;
  float *wrong = std::ranges::count(words(setting("GYRE_DOUBLE_WRONG"), ","), kernel->name) ? *(float **)params[!fused] : nullptr;
  doubleEnqueue(stream, [=] {
    Traffic traffic;
    const bool counts = counting();
    if (runGrid(*kernel, {blocks, layers, threads, shared}, arguments.data(), counts ? &traffic : nullptr); wrong)
      *(float *)doubleResolve(wrong, 4) += fused ? 1e4 : 1;
    if (counts)
      doubleCount(kernel->name.c_str(), 16 * traffic.pieces.size(), traffic.operations);
    return true;
  });
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  OUTSIDE_CAPTURE;
  *total = visible[0].mebibytes << 20, *free = *total - allocated;
  return CUDA_SUCCESS;
}

static size_t pages(size_t bytes) { return (bytes + page - 1) / page * page; }

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  OUTSIDE_CAPTURE;
  REQUIRE(bytes > 0);
  if (allocated + bytes > visible[0].mebibytes << 20)
    return CUDA_ERROR_OUT_OF_MEMORY;
  char *start = (char *)mmap(nullptr, pages(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(start, 0xff, std::min<size_t>(pages(bytes), 8 << 20));
  *address = (size_t)start + onDevice;
  allocations[*address] = bytes, allocated += bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  OUTSIDE_CAPTURE;
  REQUIRE(allocations.count(address));
  requireIdle();
  munmap((char *)(address - onDevice), pages(allocations[address]));
  allocated -= allocations[address], allocations.erase(address);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **address, size_t bytes) {
  OUTSIDE_CAPTURE;
  REQUIRE(bytes > 0);
  pins[(size_t)(*address = memset(malloc(bytes), 0xff, bytes))] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
  OUTSIDE_CAPTURE;
  REQUIRE(pins.erase((size_t)address));
  return free(address), CUDA_SUCCESS;
}

static void *pinned(const void *address, size_t bytes) { return REQUIRE(within(pins, (size_t)address, bytes)), (void *)address; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  doubleEnqueue(stream, [=] { return memcpy(doubleResolve((void *)to, bytes), pinned(from, bytes), bytes), true; });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  doubleEnqueue(stream, [=] { return memcpy(pinned(to, bytes), doubleResolve((void *)from, bytes), bytes), true; });
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  OUTSIDE_CAPTURE;
  REQUIRE(flags == CU_STREAM_NON_BLOCKING);
  return streams.push_back(*stream = new CUstream_st), CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  OUTSIDE_CAPTURE;
  REQUIRE(std::erase(streams, stream) == 1);
  if (streams.empty() && allocations.size() + pins.size() + handles > 0)
    misuse("%zu allocations, %zu pinned buffers and %zu other objects have leaked", allocations.size(), pins.size(), handles);
  return *stream->alive = false, delete stream, CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) { return await(stream, stream->done + stream->queue.size(), true); }
CUresult cuStreamQuery(CUstream stream) { return await(stream, stream->done + stream->queue.size(), false); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  OUTSIDE_CAPTURE;
  REQUIRE(flags == 0 && event->stream);
  return doubleEnqueue(stream, [at = *event] { return advance(at.stream, at.place); }), CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  OUTSIDE_CAPTURE;
  REQUIRE(flags == CU_EVENT_DISABLE_TIMING);
  return handles++, *event = new CUevent_st, CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  OUTSIDE_CAPTURE;
  return handles--, delete event, CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  OUTSIDE_CAPTURE;
  return *event = {stream, stream->done + stream->queue.size()}, CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) { return await(event->stream, event->place, true); }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  OUTSIDE_CAPTURE;
  REQUIRE(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  return capturing++, handles++, stream->capture = new CUgraph_st, CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  IN_CONTEXT;
  if (!stream->capture)
    return CUDA_ERROR_ILLEGAL_STATE;
  return REQUIRE(capturing == 1), capturing--, *graph = stream->capture, stream->capture = nullptr, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
  OUTSIDE_CAPTURE;
  return REQUIRE(flags == 0), handles++, *ready = new CUgraphExec_st{*graph}, CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  OUTSIDE_CAPTURE;
  for (Work &work : *graph)
    doubleEnqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  OUTSIDE_CAPTURE;
  return handles--, delete graph, CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  OUTSIDE_CAPTURE;
  return handles--, delete graph, CUDA_SUCCESS;
}

// Gyre's copies of the driver's codes must be these.
static_assert(CUDA_ERROR_NVLINK_UNCORRECTABLE == 220 && CUDA_ERROR_HARDWARE_STACK_ERROR == 714 && CUDA_ERROR_LAUNCH_FAILED == 719 && CUDA_ERROR_UNKNOWN == 999);
