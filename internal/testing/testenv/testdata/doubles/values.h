// Arrays of real numbers, for the doubles of the libraries that compute.

#include <bit>
#include <cstdint>

enum Format { Float32, Bfloat16, Float16 };

struct Values {
  void *at;
  Format format;

  // get may round float32 as tensor cores do.
  float get(size_t i, bool tf32 = false) const {
    if (format == Float16)
      return ((_Float16 *)at)[i];
    return std::bit_cast<float>(format == Bfloat16 ? (uint32_t)((uint16_t *)at)[i] << 16 : ((uint32_t *)at)[i] & (tf32 ? ~0x1fffu : ~0u));
  }

  void set(size_t i, float x) const {
    const uint32_t bits = std::bit_cast<uint32_t>(x);
    if (REQUIRE(format != Float16); format == Float32)
      ((float *)at)[i] = x;
    else
      ((uint16_t *)at)[i] = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};
