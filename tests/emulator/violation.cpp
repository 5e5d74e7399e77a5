#include "emulator/violation.hpp"

#include <cstdio>
#include <cstdlib>

#include "emulator/symbols.hpp"
#include "emulator/threads.hpp"

namespace gpt2::emulator {

void abort_with(const std::string& message) {
  std::fprintf(stderr, "emulator: %s\n", message.c_str());
  if (const void* kernel = running_kernel()) {
    std::fprintf(stderr, "  in thread %u of block (%u, %u, %u) of %s\n", place.thread.x,
                 place.block.x, place.block.y, place.block.z, function_at(kernel).c_str());
  }
  std::abort();
}

}  // namespace gpt2::emulator
