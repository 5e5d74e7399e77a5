#include "doctor/nvml.hpp"

#include <algorithm>
#include <array>

#include "base/shared_library.hpp"

#ifdef _WIN32
#include <process.h>
#else
#include <unistd.h>
#endif

namespace gpt2::cuda {
namespace {

#ifdef _WIN32
constexpr const char* file_name = "nvml.dll";
#else
constexpr const char* file_name = "libnvidia-ml.so.1";
#endif

// Not every toolkit has nvml.h, so the little that we use of it is declared here.
enum Status : int {
  success = 0,
  insufficient_size = 7,
  driver_not_loaded = 9,
  function_not_found = 13,
  version_mismatch = 18,
};
using Handle = void*;
struct Memory {
  std::uint64_t total, free, used;
};
/// Of the `_v2` calls. That of `_v3` changed its size in one driver release.
struct ProcessInfo {
  unsigned pid;
  std::uint64_t bytes;
  unsigned gpu_instance, compute_instance;
};
constexpr std::uint64_t not_available = ~std::uint64_t{0};

class Nvml {
 public:
  explicit Nvml(SharedLibrary library) : library_(library), status_(call("nvmlInit_v2")) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  // Starts are counted, so a host that uses NVML keeps it.
  ~Nvml() {
    if (status_ == success) call("nvmlShutdown");
  }

  int status() const { return status_; }

  template <class... Args>
  int call(const char* name, Args... args) const {
    auto* function = library_.find<int(Args...)>(name);
    return function != nullptr ? function(args...) : function_not_found;
  }

  /// Empty on failure.
  template <class... Args>
  std::string text(const char* name, Args... args) const {
    std::array<char, 256> buffer{};
    const int status = call(name, args..., buffer.data(), unsigned{buffer.size() - 1});
    return status == success ? buffer.data() : "";
  }

 private:
  SharedLibrary library_;
  int status_;
};

std::vector<Process> other_processes(const Nvml& nvml, const char* query, Handle card) {
  std::vector<ProcessInfo> found(64);
  auto count = static_cast<unsigned>(found.size());
  int status = nvml.call(query, card, &count, found.data());
  if (status == insufficient_size) {
    // More may start between the two calls.
    found.resize(count *= 2);
    status = nvml.call(query, card, &count, found.data());
  }
  found.resize(status == success ? count : 0);

  std::vector<Process> processes;
  for (const ProcessInfo& info : found) {
    if (info.pid == static_cast<unsigned>(getpid())) continue;
    std::string name = nvml.text("nvmlSystemGetProcessName", info.pid);
    name.erase(0, name.find_last_of("/\\") + 1);
    processes.push_back({.id = info.pid, .name = std::move(name)});
    if (info.bytes != not_available) processes.back().bytes = info.bytes;
  }
  return processes;
}

void add_card(const Nvml& nvml, unsigned index, NvmlReport& report) {
  Handle card = nullptr;
  // A card that a job's control group denies us is counted, but has no handle.
  if (nvml.call("nvmlDeviceGetHandleByIndex_v2", index, &card) != success) return;
  GpuReport gpu{.smi_index = static_cast<int>(index),
                .name = nvml.text("nvmlDeviceGetName", card),
                .uuid = nvml.text("nvmlDeviceGetUUID", card)};
  int major = 0;
  int minor = 0;
  if (nvml.call("nvmlDeviceGetCudaComputeCapability", card, &major, &minor) == success) {
    gpu.capability = major * 10 + minor;
  }
  if (Memory memory{}; nvml.call("nvmlDeviceGetMemoryInfo", card, &memory) == success) {
    gpu.total_bytes = memory.total;
    gpu.free_bytes = memory.free;
  }

  std::vector<Process>& users = gpu.users;
  users = other_processes(nvml, "nvmlDeviceGetComputeRunningProcesses_v2", card);
  // The MPS server holds an exclusive card in order to share it.
  const auto shares = [](const Process& user) { return user.name == "nvidia-cuda-mps-server"; };
  report.computing.push_back(!users.empty() && std::none_of(users.begin(), users.end(), shares));
  for (Process& user : other_processes(nvml, "nvmlDeviceGetGraphicsRunningProcesses_v2", card)) {
    const auto same = [&](const Process& other) { return other.id == user.id; };
    if (std::none_of(users.begin(), users.end(), same)) users.push_back(std::move(user));
  }
  std::sort(users.begin(), users.end(), [](const Process& a, const Process& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.id < b.id;
  });
  report.gpus.push_back(std::move(gpu));
}

Verdict unavailable(std::string_view evidence) {
  return {"nvml_missing", fmt::format("free memory and users are unknown ({})", evidence),
          "install the driver's utilities, with nvidia-smi; engines run without them"};
}

}  // namespace

NvmlReport read_nvml() {
  std::string why;
  const std::optional<SharedLibrary> library = SharedLibrary::open(file_name, &why);
  if (!library) return {.library = {.verdict = unavailable(why)}};

  NvmlReport report{.library = {.file = library->path()}};
  const Nvml nvml(*library);
  unsigned count = 0;
  const int status =
      nvml.status() != success ? nvml.status() : nvml.call("nvmlDeviceGetCount_v2", &count);
  if (status != success) {
    if (status == driver_not_loaded) report.state = NvmlReport::State::module_not_loaded;
    if (status == version_mismatch) report.state = NvmlReport::State::module_mismatch;
    report.library.verdict = unavailable(fmt::format("NVML error {}", status));
    return report;
  }
  report.state = NvmlReport::State::ready;
  report.library.version = nvml.text("nvmlSystemGetDriverVersion");
  for (unsigned index = 0; index < count; ++index) add_card(nvml, index, report);
  return report;
}

}  // namespace gpt2::cuda
