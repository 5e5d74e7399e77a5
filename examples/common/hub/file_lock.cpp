#include "common/hub/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "common/console.hpp"
#include "common/failure.hpp"
#include "common/signals.hpp"

namespace cli::hub {

FileLock::FileLock(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    const std::string reason = last_system_error();
    fail(ErrorCode::bad_model, "cannot write ", path.string(), ": ", reason,
         "; choose another --models-dir");
  }
  try {
    // A file system without locks fails in another way. The checksums still hold there.
    const auto taken = [&] {
      return flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    };
    if (taken()) say(Level::info, "waiting for another process that is downloading this model");
    while (taken()) pause_for(std::chrono::milliseconds(200));
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

FileLock::~FileLock() { close(descriptor_); }

}  // namespace cli::hub
