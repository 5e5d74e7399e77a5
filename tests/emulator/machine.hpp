// The emulated machine as a test sees it: its cards, what was done to them, and their faults.
#pragma once

#include <driver_types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpt2::emulator {

constexpr std::uint64_t mib = 1 << 20;
/// What a context and a cuBLAS handle take of a card's memory.
constexpr std::uint64_t context_bytes = 96 * mib;
constexpr std::uint64_t cublas_bytes = 16 * mib;

struct Card {
  std::string name = "Emulated GPU";
  int capability = 86;
  std::uint64_t memory_bytes = 4096 * mib;
  std::uint64_t others_bytes = 0;                 ///< Held by other processes.
  cudaComputeMode mode = cudaComputeModeDefault;  ///< Reported, but not enforced.
};

/// While it lives the machine has these cards, no faults, and counts from zero. It is a violation
/// to hold anything on a card when a Machine begins or ends.
///
/// Without one, the cards are those of GPT2_EMULATED_CARDS, or else one default Card. That variable
/// is "none", or a list of capability:MiB[:MiB held by others], such as "8.6:4096,6.1:2048:512".
class Machine {
 public:
  explicit Machine(const std::vector<Card>& cards = {Card{}});
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();
};

struct Usage {
  bool has_context = false;
  std::uint64_t free_bytes = 0;
  std::uint64_t live_bytes = 0;  ///< From cudaMalloc, as are the next two.
  std::uint64_t peak_bytes = 0;
  std::int64_t allocations = 0;
  std::uint64_t bytes_to_host = 0;
  std::int64_t graph_launches = 0;
  std::int64_t kernels = 0;   ///< Those that ran, or were only counted,
  std::int64_t products = 0;  ///< and the same for cuBLAS's.
  /// What kernels loaded with __ldg, which is how they read matrices.
  std::uint64_t weight_bytes = 0;
  /// How often the host polled or waited until the stream was empty, so that the card stood idle.
  std::int64_t waits = 0;
};

std::vector<Card> cards();
/// Sixteen bytes, each of them the card's index plus one.
cudaUUID_t uuid_of(int card);
Usage usage(int card = 0);
/// Calls to cudart, the driver and cuBLAS, and libraries opened.
std::int64_t calls();
int contexts();

/// Makes the nth next call of this name fail, counting from 1. An empty name stands for any call
/// that needs a context. As on a card, an error such as 700 fails every later call too, and a
/// launch that meets one succeeds: the error comes when its work is waited for.
void fail_call(std::string_view name, cudaError_t error, int nth = 1);

/// Makes results a few percent wrong. A part is "cuBLAS f16", "cuBLAS f32", "cuDNN", "__ldcg" or a
/// kernel's name, and this applies to each part whose name holds `name`. In a kernel, it affects
/// the floats that are shuffled. A kernel's name ends with its size, as in "of 256 threads".
void set_defect(std::string_view name, int card = 0);
/// Each kernel whose name holds `name` does nothing.
void set_dead(std::string_view name, int card = 0);
/// Work between two timing events is not run. Each item takes a microsecond, or a hundred if it is
/// such a part. GPT2_EMULATED_SLOW names one too.
void set_slow(std::string_view name, int card = 0);
/// Kernels and products are then counted and not run, and copies from pageable memory, which bring
/// the weights, are dropped. That makes large shapes cheap.
void set_counting_only(bool only, int card = 0);

/// A busy card runs nothing: polls say "not ready", and waits last until another thread ends this.
void set_busy(bool busy, int card = 0);

}  // namespace gpt2::emulator
