#include "base/machine.hpp"

#include <thread>

#include "base/units.hpp"
#include "gpt2/options.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

TEST_CASE("this machine has some memory free, and no more cores than threads") {
  CHECK(free_memory() > MiB(16));
  CHECK(usable_cores() >= 1);
  CHECK(usable_cores() <= int(std::thread::hardware_concurrency()));
}

#ifndef _WIN32
class Machine : public TempDir {
 public:
  Machine() { set("proc/meminfo", "MemTotal: 16777216 kB\nMemAvailable:    8388608 kB\n"); }
  void set(const std::string& file, const std::string& text) { write_file(path() / file, text); }
  void set(const std::string& file, std::uint64_t number) {
    set(file, std::to_string(number) + '\n');
  }
  std::uint64_t free() const { return free_memory(path().string()); }
};

TEST_CASE("free memory is what the system calls available") { CHECK(Machine().free() == GiB(8)); }

TEST_CASE("the tightest control group above the process bounds its memory") {
  Machine machine;
  machine.set("proc/self/cgroup", "0::/games/ours\n");
  machine.set("sys/fs/cgroup/games/ours/memory.max", "max\n");
  machine.set("sys/fs/cgroup/games/ours/memory.current", MiB(10));
  CHECK(machine.free() == GiB(8));

  machine.set("sys/fs/cgroup/games/memory.max", MiB(500));
  machine.set("sys/fs/cgroup/games/memory.current", MiB(400));
  CHECK(machine.free() == MiB(100));

  machine.set("sys/fs/cgroup/games/memory.stat",
              "anon 5\ninactive_file 2097152\nactive_file 1048576\n");
  CHECK(machine.free() == MiB(103));

  machine.set("sys/fs/cgroup/games/memory.current", MiB(600));
  CHECK(machine.free() == 0);
}

TEST_CASE("a container's version 1 limit counts, though its group's path is the host's") {
  Machine machine;
  machine.set("proc/self/cgroup", "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n");
  machine.set("sys/fs/cgroup/memory/memory.limit_in_bytes", MiB(256));
  machine.set("sys/fs/cgroup/memory/memory.usage_in_bytes", MiB(56));
  CHECK(machine.free() == MiB(200));
}

TEST_CASE("a CPU quota bounds the cores") {
  Machine machine;
  const int cores = usable_cores(machine.path().string());
  if (cores < 2) skip("this machine has one core");
  machine.set("proc/self/cgroup", "0::/\n");
  machine.set("sys/fs/cgroup/cpu.max", "max 100000\n");
  CHECK(usable_cores(machine.path().string()) == cores);
  machine.set("sys/fs/cgroup/cpu.max", "50000 100000\n");
  CHECK(usable_cores(machine.path().string()) == 1);
}
#endif

TEST_CASE("sizes in messages are never less than the truth") {
  CHECK(format_bytes(1000) == "1000 bytes");
  CHECK(format_bytes(MiB(300)) == "300 MiB");
  CHECK(format_bytes(MiB(300) + 1) == "301 MiB");
  CHECK(format_bytes(GiB(2)) == "2.00 GiB");
  CHECK(format_bytes(GiB(2) + 1) == "2.01 GiB");
}

}  // namespace
}  // namespace gpt2::test
