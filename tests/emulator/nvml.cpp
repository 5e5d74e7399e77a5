// NVML. It lists the cards in the opposite order to CUDA, so that only a UUID can match them up.
#include <algorithm>
#include <cstdio>
#include <string>

#include "emulator/libraries.hpp"
#include "emulator/machine.hpp"
#include "emulator/state.hpp"

namespace gpt2::emulator {
namespace {

struct Memory {
  std::uint64_t total, free, used;
};

struct ProcessInfo {
  unsigned pid;
  std::uint64_t bytes;
  unsigned gpu_instance, compute_instance;
};

/// Above every pid that Linux gives out, so never the test's own.
constexpr unsigned other_pid = 5000000;
constexpr int invalid_argument = 2;

/// A handle points at its card's index.
constexpr int indices[] = {0, 1, 2, 3, 4, 5, 6, 7};
int index_of(void* handle) { return *static_cast<const int*>(handle); }
Card card_of(void* handle) { return cards().at(index_of(handle)); }

int write(const std::string& text, char* buffer, unsigned size) {
  std::snprintf(buffer, size, "%s", text.c_str());
  return 0;
}

int succeed() { return 0; }
int get_release(char* buffer, unsigned size) { return write("580.0", buffer, size); }

int get_count(unsigned* count) {
  const Access access;
  *count = static_cast<unsigned>(cards().size());
  return 0;
}

int get_handle(unsigned index, void** handle) {
  const Access access;
  const std::size_t count = cards().size();
  if (index >= count || count > std::size(indices)) return invalid_argument;
  *handle = const_cast<int*>(&indices[count - 1 - index]);
  return 0;
}

int get_name(void* handle, char* buffer, unsigned size) {
  const Access access;
  return write(card_of(handle).name, buffer, size);
}

int get_uuid(void* handle, char* buffer, unsigned size) {
  std::string text = "GPU-0x0x0x0x-0x0x-0x0x-0x0x-0x0x0x0x0x0x";
  std::replace(text.begin(), text.end(), 'x', static_cast<char>('1' + index_of(handle)));
  return write(text, buffer, size);
}

int get_capability(void* handle, int* major, int* minor) {
  const Access access;
  *major = card_of(handle).capability / 10;
  *minor = card_of(handle).capability % 10;
  return 0;
}

int get_memory(void* handle, Memory* memory) {
  const Access access;
  const std::uint64_t total = card_of(handle).memory_bytes;
  const std::uint64_t free = usage(index_of(handle)).free_bytes;
  *memory = {total, free, total - free};
  return 0;
}

/// One process holds all that others hold, for graphics and for compute work.
int get_processes(void* handle, unsigned* count, ProcessInfo* processes) {
  const Access access;
  const std::uint64_t bytes = card_of(handle).others_bytes;
  *count = bytes > 0 ? 1 : 0;
  if (bytes > 0) processes[0] = {other_pid, bytes, ~0U, ~0U};
  return 0;
}

int get_process_name(unsigned pid, char* buffer, unsigned size) {
  return pid == other_pid ? write("/usr/bin/python3", buffer, size) : invalid_argument;
}

const StandIn nvml("libnvidia-ml.so",
                   {{"nvmlInit_v2", succeed},
                    {"nvmlShutdown", succeed},
                    {"nvmlSystemGetDriverVersion", get_release},
                    {"nvmlSystemGetProcessName", get_process_name},
                    {"nvmlDeviceGetCount_v2", get_count},
                    {"nvmlDeviceGetHandleByIndex_v2", get_handle},
                    {"nvmlDeviceGetName", get_name},
                    {"nvmlDeviceGetUUID", get_uuid},
                    {"nvmlDeviceGetCudaComputeCapability", get_capability},
                    {"nvmlDeviceGetMemoryInfo", get_memory},
                    {"nvmlDeviceGetComputeRunningProcesses_v2", get_processes},
                    {"nvmlDeviceGetGraphicsRunningProcesses_v2", get_processes}});

}  // namespace
}  // namespace gpt2::emulator
