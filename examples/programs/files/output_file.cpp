#include "files/output_file.hpp"

#include "system/disk.hpp"
#include "system/process.hpp"
#include "terminal/failure.hpp"

namespace cli {

namespace fs = std::filesystem;

OutputFile::OutputFile(const fs::path& path, Mode mode, const fs::path& name)
    : name_(name.empty() ? path : name),
      file_(std::fopen(path.string().c_str(), mode == Mode::append ? "ab" : "wb")) {
  if (file_ == nullptr) cannot_write();
}

OutputFile::~OutputFile() { static_cast<void>(std::fclose(file_)); }

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) cannot_write();
}

void OutputFile::sync() {
  if (std::fflush(file_) != 0 || !sync_to_disk(file_)) cannot_write();
}

void OutputFile::cannot_write() const {
  const std::string reason = last_system_error();
  fail(ErrorCode::internal, "cannot write {}: {}", name_.string(), reason);
}

DraftFile::DraftFile(const fs::path& path)
    : target_(fs::is_other(path) ? fs::path() : place_to_write(path)),
      draft_(target_.empty() ? path
                             : path_of(fmt::format("{}.{}.part", target_.string(), process_id()))),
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
  // `is_directory` throws for a loop of links, so the loop below ends.
  if (fs::is_directory(path) || !path.has_filename()) {
    fail(ErrorCode::invalid_input, "cannot write '{}': give a file's name", path.string());
  }
  fs::path target = path;
  while (fs::is_symlink(target)) target = target.parent_path() / fs::read_symlink(target);
  if (target.has_parent_path() && !fs::is_directory(target.parent_path())) {
    fail(ErrorCode::invalid_input, "cannot write {}: there is no folder {}", path.string(),
         target.parent_path().string());
  }
  return target;
}

}  // namespace cli
