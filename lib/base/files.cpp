#include "base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <new>
#include <system_error>

#include "base/failure.hpp"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;

std::string last_system_error() { return std::generic_category().message(errno); }

class File final : public Source {
 public:
  explicit File(const fs::path& path) : name_(path.string()) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) cannot_open(last_system_error());
    // Opening a pipe would wait for ever.
    if (!S_ISREG(status.st_mode)) cannot_open("it is not a regular file");
    size_ = static_cast<std::uint64_t>(status.st_size);
    descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ < 0) cannot_open(last_system_error());
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override { close(descriptor_); }

  const std::string& name() const override { return name_; }
  std::uint64_t size() const override { return size_; }

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    while (!into.empty()) {
      const ssize_t count =
          pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail(ErrorCode::bad_model, "cannot read {}: {}", name_, last_system_error());
      if (count == 0) {
        fail(ErrorCode::bad_model, "{} is cut off before byte {}; download or copy it again", name_,
             offset + into.size());
      }
      offset += static_cast<std::uint64_t>(count);
      into = into.subspan(static_cast<std::size_t>(count));
    }
  }

 private:
  [[noreturn]] void cannot_open(const std::string& reason) const {
    fail(ErrorCode::bad_model, "cannot open {}: {}", name_, reason);
  }

  std::string name_;
  std::uint64_t size_ = 0;
  int descriptor_ = -1;
};

class Directory final : public Folder {
 public:
  explicit Directory(fs::path path) : path_(std::move(path)), name_(path_.string()) {}

  const std::string& name() const override { return name_; }

  std::unique_ptr<Source> find(std::string_view file) const override {
    const fs::path path = path_ / file;
    std::error_code ignored;
    // A dangling link counts as present, so that the error names it.
    if (fs::symlink_status(path, ignored).type() == fs::file_type::not_found) return nullptr;
    return std::make_unique<File>(path);
  }

  // Not with std::filesystem's iterator, which terminates if an allocation fails.
  void list(const std::function<void(std::string_view)>& visit) const override {
    const auto close_stream = [](DIR* stream) { closedir(stream); };
    const std::unique_ptr<DIR, decltype(close_stream)> stream(opendir(path_.c_str()));
    if (!stream && errno == ENOMEM) throw std::bad_alloc();
    if (!stream) return;
    while (const dirent* entry = readdir(stream.get())) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") visit(name);
    }
  }

  std::shared_ptr<const Folder> relative(std::string_view path) const override {
    fs::path joined = path_ / path;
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
         path.string(), error.message());
  }
  if (fs::is_directory(status)) return std::make_unique<Directory>(path);
  return std::make_unique<Directory>(path.has_parent_path() ? path.parent_path() : ".");
}

Location locate(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return {open_folder(path)};
  const fs::path index = path.native() + ".index";
  return {open_folder(fs::exists(index, ignored) ? index : path), path.filename().string()};
}

}  // namespace gpt2
