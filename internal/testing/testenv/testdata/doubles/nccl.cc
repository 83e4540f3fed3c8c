// The double of NCCL. Ranks meet through files. As with the real one, a collective whose peer has died waits until it is aborted,
// an abort spoils the peers' results too, and a call is not done until its communicator has been asked. With GYRE_DOUBLE_ABORT_HANGS,
// an abort never ends.

#include <atomic>
#include <memory>
#include <nccl.h>
#include <set>

#include "machine.h"

struct State {
  std::string prefix;
  int rank, size, sums = 0;
  std::atomic<bool> aborted = false;

  std::string path(int sum, int of) const { return prefix + "." + std::to_string(sum) + "." + std::to_string(of); }

  void post(int sum, const void *data, size_t bytes) const {
    FILE *file = fopen(path(-1, rank).c_str(), "w");
    REQUIRE(file && fwrite(data, bytes, 1, file) == 1 && fclose(file) == 0 && rename(path(-1, rank).c_str(), path(sum, rank).c_str()) == 0);
  }

  // collect returns what all ranks have posted, or nothing yet.
  std::vector<std::string> collect(int sum, size_t bytes) const {
    std::vector<std::string> all(size, std::string(bytes, 0));
    for (int other = 0; other < size; other++) {
      FILE *file = fopen(path(sum, other).c_str(), "r");
      if (!file)
        return {};
      REQUIRE(fread(all[other].data(), bytes, 1, file) == 1 && fgetc(file) == EOF && fclose(file) == 0);
    }
    unlink(path(sum - 1, rank).c_str());
    return all;
  }
};

struct ncclComm {
  std::shared_ptr<State> state;
  std::function<ncclResult_t()> pending;
};

// Before 2.26, a thread must come back to a communicator after each call, before it turns to another.
static thread_local ncclComm_t unfinished;

ncclResult_t ncclCommCount(const ncclComm_t comm, int *count) {
  return REQUIRE(!comm->pending && unfinished == comm), unfinished = nullptr, *count = comm->state->size, ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version) { return *version = NCCL_VERSION_CODE, ncclSuccess; }
const char *ncclGetErrorString(ncclResult_t) { return "an error"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  static int made;
  memset(id, 'x', sizeof *id);
  return snprintf(id->internal, sizeof *id, "nccl-%d-%d", getpid(), made++), ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank, ncclConfig_t *config) {
  const ncclConfig_t unset = NCCL_CONFIG_INITIALIZER;
  REQUIRE(id.internal[sizeof id - 1] == 'x' && rank >= 0 && rank < size);
  REQUIRE(config->size == unset.size && config->magic == unset.magic && config->version <= unset.version && config->blocking == 0);
  REQUIRE(config->cgaClusterSize == unset.cgaClusterSize && config->maxCTAs == unset.maxCTAs && !config->netName && config->splitShare == unset.splitShare);
  // Otherwise this call, or in this version the first sum, would wait for the other ranks.
  static_assert(NCCL_MINOR == 22);
  REQUIRE(setting("NCCL_COMM_BLOCKING") != "1" && setting("NCCL_RUNTIME_CONNECT") == "0" && setting("NCCL_NVLS_ENABLE") == "0");
  if (getenv("GYRE_DOUBLE_NO_NCCL"))
    return ncclSystemError;
  // The simulated machines' folders lie side by side.
  auto state = std::shared_ptr<State>(new State{inMachine("../") + id.internal, rank, size});
  state->post(0, doubleCard().uuid, 40);
  *comm = new ncclComm{state, [=] {
                         const auto cards = state->collect(0, 40);
                         REQUIRE(std::set(cards.begin(), cards.end()).size() == cards.size());
                         return cards.empty() ? ncclInProgress : ncclSuccess;
                       }};
  return unfinished = *comm, ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *result) {
  if (*result = comm->pending ? comm->pending() : ncclSuccess; *result == ncclSuccess)
    comm->pending = nullptr;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  while (getenv("GYRE_DOUBLE_ABORT_HANGS"))
    pause();
  return comm->state->aborted = true, delete comm, ncclSuccess;
}

template <class T> static void add(T *out, const std::vector<std::string> &all, size_t first, size_t count) {
  for (size_t i = 0; i < count; i++) {
    out[i] = ((const T *)all[0].data())[first + i];
    for (size_t rank = 1; rank < all.size(); rank++)
      out[i] += ((const T *)all[rank].data())[first + i];
  }
}

// collective has every rank post its bytes, and then combines them. Its operands are apart, or this rank's part of the larger
// is the smaller.
static ncclResult_t collective(ncclComm_t comm, cudaStream_t stream, const void *from, size_t bytes, void *to, size_t results,
                               std::function<void(char *, const std::vector<std::string> &)> combine) {
  const char *in = (char *)from, *out = (char *)to;
  const size_t own = bytes == results ? 0 : comm->state->rank * std::min(bytes, results);
  REQUIRE(!comm->pending && (in + bytes <= out || out + results <= in || (bytes < results ? in == out + own : out == in + own)));
  Work work = [=, state = comm->state, sum = ++comm->state->sums, posted = false]() mutable {
    if (state->aborted) // the peers get zeros, and no error
      return state->post(sum, std::string(bytes, 0).data(), bytes), true;
    if (!posted)
      posted = true, state->post(sum, doubleResolve(from, bytes), bytes);
    const auto all = state->collect(sum, bytes);
    if (!all.empty())
      combine((char *)doubleResolve(to, results), all);
    return !all.empty();
  };
  comm->pending = [=] { return doubleEnqueue(stream, work), doubleRelease(stream), ncclSuccess; };
  return REQUIRE(!unfinished), unfinished = comm, ncclInProgress;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  REQUIRE(op == ncclSum && (type == ncclFloat32 || type == ncclFloat64));
  const size_t bytes = count * (type == ncclFloat32 ? 4 : 8);
  return collective(comm, stream, from, bytes, to, bytes,
                    [=](char *out, auto &all) { type == ncclFloat32 ? add((float *)out, all, 0, count) : add((double *)out, all, 0, count); });
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  REQUIRE(op == ncclSum && type == ncclFloat32);
  return collective(comm, stream, from, 4 * count * comm->state->size, to, 4 * count,
                    [=, rank = comm->state->rank](char *out, auto &all) { add((float *)out, all, rank * count, count); });
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  REQUIRE(type == ncclFloat32);
  return collective(comm, stream, from, 4 * count, to, 4 * count * comm->state->size, [](char *out, auto &all) {
    for (const std::string &one : all)
      out = std::copy(one.begin(), one.end(), out);
  });
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
  REQUIRE(type == ncclFloat32 && root >= 0 && root < comm->state->size);
  return collective(comm, stream, from, 4 * count, to, 4 * count, [=](char *out, auto &all) { memcpy(out, all[root].data(), 4 * count); });
}
