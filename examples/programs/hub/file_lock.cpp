#include "hub/file_lock.hpp"

#include <system_error>

#include "system/signals.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli::hub {

FileLock::FileLock(const std::filesystem::path& path) {
  try {
    file_ = Lockable::open(path);
  } catch (const std::system_error& error) {
    fail(ErrorCode::bad_model, "cannot write ", path.string(), ": ", error.code().message(),
         "; choose another --models-dir");
  }
  // On a file system without locks, the checksums still hold.
  if (file_->try_lock()) return;
  say(Level::info, "waiting for another process that is downloading this model");
  while (!file_->try_lock()) pause_for(std::chrono::milliseconds(200));
}

}  // namespace cli::hub
