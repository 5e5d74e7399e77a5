#include "base/machine.hpp"

#include <windows.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "base/failure.hpp"

namespace gpt2 {

std::uint64_t free_memory(const std::string& /*root*/) {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  if (GlobalMemoryStatusEx(&status) == 0) {
    fail(ErrorCode::internal, "Windows does not say how much memory is free (error {})",
         GetLastError());
  }
  // The second is what this process may still commit. Windows promises no more than it can keep.
  return std::min(status.ullAvailPhys, status.ullAvailPageFile);
}

int usable_cores(const std::string& /*root*/) {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);

  using Part = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<Part> parts(bytes / sizeof(Part));
  if (GetLogicalProcessorInformation(parts.data(), &bytes) == 0) parts.clear();

  const auto cores = std::ranges::count_if(parts, [&](const Part& part) {
    return part.Relationship == RelationProcessorCore && (part.ProcessorMask & allowed) != 0;
  });
  // A process that spans groups of 64 processors has no mask.
  return cores > 0 ? int(cores) : std::max(1, int(std::thread::hardware_concurrency()));
}

// Large pages need a privilege that ordinary users lack.
void prefer_huge_pages(std::span<std::byte> /*memory*/) noexcept {}

}  // namespace gpt2
