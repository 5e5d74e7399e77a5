#include "base/machine.hpp"

#include <sys/mman.h>
#include <unistd.h>

#ifdef __linux__
#include <sched.h>
#endif
#ifdef __APPLE__
#include <mach/mach.h>
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <thread>
#include <vector>

#include "base/units.hpp"

namespace gpt2 {
namespace {

/// Empty if there is no such file. The kernel's files have no size, so they are no `Source`.
std::string read_system_file([[maybe_unused]] const std::string& path) {
#ifdef __EMSCRIPTEN__
  return {};
#else
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  if (!file) return {};
  std::array<char, 8192> buffer{};
  return {buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get())};
#endif
}

/// The number after `label` at the start of a line. None for "max" or -1, which mean no limit.
std::optional<std::uint64_t> number_after(const std::string& text, const std::string& label = "") {
  const std::size_t line = ("\n" + text).find("\n" + label);
  if (line == std::string::npos) return {};
  const std::size_t start = text.find_first_not_of(' ', line + label.size());
  if (start == std::string::npos) return {};
  std::uint64_t number = 0;
  if (std::from_chars(&text[start], text.data() + text.size(), number).ec != std::errc()) return {};
  return number;
}

std::optional<std::uint64_t> number_in(const std::string& path) {
  return number_after(read_system_file(path));
}

/// The folders of this process's control group and of all above it, under version 1 or 2.
std::vector<std::string> control_groups(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  const std::string lines = read_system_file(root + "/proc/self/cgroup");
  for (std::size_t start = 0, end = 0; start < lines.size(); start = end + 1) {
    end = std::min(lines.find('\n', start), lines.size());
    const std::size_t names = lines.find(':', start) + 1;  // id:controllers:path
    const std::size_t colon = lines.find(':', names);
    if (colon >= end) continue;
    const std::string controllers = ',' + lines.substr(names, colon - names) + ',';
    const bool version_2 = colon == names;
    if (!version_2 && controllers.find(',' + controller + ',') == std::string::npos) continue;

    const std::string mount =
        root + (version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller);
    for (std::string path = lines.substr(colon + 1, end - colon - 1); path.starts_with('/');
         path.erase(path.rfind('/'))) {
      folders.push_back(mount + path);
    }
    folders.push_back(mount);
  }
  return folders;
}

std::optional<std::uint64_t> room_in_group(const std::string& folder) {
  auto limit = number_in(folder + "/memory.max");
  auto used = number_in(folder + "/memory.current");
  std::string prefix;
  if (!used) {
    limit = number_in(folder + "/memory.limit_in_bytes");
    used = number_in(folder + "/memory.usage_in_bytes");
    prefix = "total_";
  }
  if (!limit || !used) return {};
  // Cached files count as used, but make way when asked.
  const std::string statistics = read_system_file(folder + "/memory.stat");
  const std::uint64_t cached = number_after(statistics, prefix + "active_file ").value_or(0) +
                               number_after(statistics, prefix + "inactive_file ").value_or(0);
  return *limit - std::min(*limit, *used - std::min(*used, cached));
}

std::optional<std::uint64_t> cores_in_group(const std::string& folder) {
  const std::string both = read_system_file(folder + "/cpu.max");  // quota period
  const auto quota = both.empty() ? number_in(folder + "/cpu.cfs_quota_us") : number_after(both);
  const auto period = both.empty() ? number_in(folder + "/cpu.cfs_period_us")
                                   : number_after(both.substr(both.find(' ') + 1));
  if (!quota || !period || *period == 0) return {};
  return divide_up(*quota, *period);
}

std::uint64_t physical_cores([[maybe_unused]] const std::string& root) {
#if defined(__linux__)
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    std::set<std::uint64_t> first_siblings;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      first_siblings.insert(number_in(root + "/sys/devices/system/cpu/cpu" + std::to_string(cpu) +
                                      "/topology/thread_siblings_list")
                                .value_or(cpu));
    }
    return first_siblings.size();
  }
#elif defined(__APPLE__)
  int cores = 0;
  if (std::size_t size = sizeof cores;
      sysctlbyname("hw.physicalcpu", &cores, &size, nullptr, 0) == 0) {
    return cores;
  }
#endif
  return std::thread::hardware_concurrency();
}

std::uint64_t available_memory(const std::string& root) {
  if (const auto kib = number_after(read_system_file(root + "/proc/meminfo"), "MemAvailable:")) {
    return *kib * 1024;
  }
  std::uint64_t pages = sysconf(_SC_PHYS_PAGES);  // The bound, where the system gives no other.
#ifdef __APPLE__
  static const host_t host = mach_host_self();
  vm_statistics64_data_t counts{};
  mach_msg_type_number_t size = HOST_VM_INFO64_COUNT;
  if (host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&counts), &size) ==
      KERN_SUCCESS) {
    pages = std::uint64_t{counts.free_count} + counts.inactive_count + counts.purgeable_count;
  }
#endif
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

std::uint64_t free_memory(const std::string& root) {
  std::uint64_t bytes = available_memory(root);
  for (const std::string& folder : control_groups(root, "memory")) {
    bytes = std::min(bytes, room_in_group(folder).value_or(bytes));
  }
  return bytes;
}

int usable_cores(const std::string& root) {
  std::uint64_t cores = physical_cores(root);
  for (const std::string& folder : control_groups(root, "cpu")) {
    cores = std::min(cores, cores_in_group(folder).value_or(cores));
  }
  return std::max(1, static_cast<int>(cores));
}

void prefer_huge_pages([[maybe_unused]] std::span<std::byte> memory) noexcept {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = 2 << 20;
  void* start = memory.data();
  std::size_t size = memory.size();
  if (std::align(huge_page, huge_page, start, size) != nullptr) {
    madvise(start, size / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace gpt2
