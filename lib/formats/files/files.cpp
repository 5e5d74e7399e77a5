#include "formats/files/files.hpp"

#include <algorithm>
#include <system_error>

#include "base/failure.hpp"
#include "formats/files/disk.hpp"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;

class File final : public Source {
 public:
  explicit File(const fs::path& path) : name_(text_of(path)) {
    std::error_code error;
    const bool regular = fs::is_regular_file(path, error);
    // Opening a named pipe would block until something writes to it.
    if (!error && !regular) cannot_open("it is not a regular file");
    if (!error) error = file_.open_to_read(path);
    if (!error) size_ = file_.size(error);
    if (error) cannot_open(error.message());
  }

  const std::string& name() const override { return name_; }
  std::uint64_t size() const override { return size_; }

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    while (!into.empty()) {
      std::error_code error;
      const std::size_t count = file_.read(offset, into, error);
      if (error) fail(ErrorCode::bad_model, "cannot read {}: {}", name_, error.message());
      if (count == 0) {
        fail(ErrorCode::bad_model, "{} is cut off before byte {}; download or copy it again", name_,
             offset + into.size());
      }
      offset += count;
      into = into.subspan(count);
    }
  }

 private:
  [[noreturn]] void cannot_open(const std::string& reason) const {
    fail(ErrorCode::bad_model, "cannot open {}: {}", name_, reason);
  }

  std::string name_;
  std::uint64_t size_ = 0;
  DiskFile file_;
};

class Directory final : public Folder {
 public:
  explicit Directory(fs::path path) : path_(std::move(path)), name_(text_of(path_)) {}

  const std::string& name() const override { return name_; }

  std::unique_ptr<Source> find(std::string_view file) const override {
    const fs::path path = path_ / path_of(file);
    std::error_code ignored;
    // A dangling link counts as present, so that the error names it.
    if (fs::symlink_status(path, ignored).type() == fs::file_type::not_found) return nullptr;
    return std::make_unique<File>(path);
  }

  void list(const std::function<void(std::string_view)>& visit) const override {
    list_folder(path_, [&](std::string_view name) {
      if (name != "." && name != "..") visit(name);
    });
  }

  std::shared_ptr<const Folder> relative(std::string_view path) const override {
    fs::path joined = path_ / path_of(path);
    std::error_code ignored;
    if (!fs::is_directory(joined, ignored)) return nullptr;
    return std::make_shared<Directory>(std::move(joined));
  }

 private:
  fs::path path_;
  std::string name_;
};

}  // namespace

std::unique_ptr<Folder> open_folder(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) {
    fail(ErrorCode::bad_model, "cannot open {}: {}; give the folder that holds the model's files",
         text_of(path), error.message());
  }
  if (fs::is_directory(status)) return std::make_unique<Directory>(path);
  return std::make_unique<Directory>(path.has_parent_path() ? path.parent_path() : ".");
}

Location locate(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return {open_folder(path)};
  const fs::path index = fs::path(path).concat(".index");
  return {open_folder(fs::exists(index, ignored) ? index : path), text_of(path.filename())};
}

void refuse_impostor(const Source& source) {
  if (source.size() == 0) {
    fail(ErrorCode::bad_model, "{} is empty; download or copy it again", source.name());
  }
  std::string start(std::min<std::uint64_t>(source.size(), 128), '\0');
  source.read(0, std::as_writable_bytes(std::span(start)));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  for (char& letter : start) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }

  if (start.starts_with("version https://git-lfs")) {
    fail(ErrorCode::bad_model,
         "{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository",
         source.name());
  }
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    fail(ErrorCode::bad_model,
         "{} is a web page, not the file itself; download it again from the raw file's link",
         source.name());
  }
}

}  // namespace gpt2
