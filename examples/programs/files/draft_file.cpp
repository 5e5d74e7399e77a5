#include "files/draft_file.hpp"

#include "system/path.hpp"
#include "system/process.hpp"
#include "terminal/failure.hpp"

namespace cli {

namespace fs = std::filesystem;

DraftFile::DraftFile(const fs::path& path)
    : target_(fs::is_other(path) ? fs::path() : place_to_write(path)),
      draft_(target_.empty() ? path
                             : path_of(concat(target_.string(), '.', process_id(), ".part"))),
      file_(std::in_place, draft_, OutputFile::Mode::replace, path) {
  std::error_code error;  // Not every file system has permissions.
  const fs::file_status older = fs::status(target_, error);
  if (fs::exists(older)) fs::permissions(draft_, older.permissions(), error);
}

DraftFile::~DraftFile() {
  file_.reset();
  std::error_code ignored;
  if (!target_.empty()) fs::remove(draft_, ignored);
}

void DraftFile::finish() {
  file_->sync();
  file_.reset();
  if (!target_.empty()) fs::rename(draft_, target_);
}

fs::path place_to_write(const fs::path& path) {
  // This also throws for a loop of links.
  if (fs::is_directory(path) || !path.has_filename()) {
    fail(ErrorCode::invalid_input, "cannot write '", path.string(), "': give a file's name");
  }
  fs::path target = path;
  while (fs::is_symlink(target)) target = target.parent_path() / fs::read_symlink(target);
  if (target.has_parent_path() && !fs::is_directory(target.parent_path())) {
    fail(ErrorCode::invalid_input, "cannot write ", path.string(), ": there is no folder ",
         target.parent_path().string());
  }
  return target;
}

}  // namespace cli
