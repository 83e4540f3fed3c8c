// Gyre's plain kernels. `go generate` compiles them to kernels.ptx, and declares them for Go in kernels.go.
//
// A KERNEL has a thread for each of its n items, and a RUN_KERNEL one for each Run of them. A WARP_KERNEL has a warp for
// each item, and a BLOCK_KERNEL 32 warps. No result depends on the order in which threads run: there are no atomics, and
// every sum has a fixed shape. No tensor has 2^31 values.

#include "common.cuh"
#include "values.cuh"

#include "elementwise.cuh"

#include "attention.cuh"
#include "image.cuh"
#include "loss.cuh"
#include "norm.cuh"
#include "optimizer.cuh"
#include "recurrent.cuh"
#include "sequence.cuh"
