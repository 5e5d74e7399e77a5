// A model's files as the host gives them: bytes in memory, or a callback that reads them.
#include <algorithm>
#include <cfenv>
#include <mutex>

#include "base/failure.hpp"
#include "formats/files/files.hpp"

namespace gpt2 {
namespace {

/// Runs the host's callbacks one at a time, whichever thread asks.
class Gate {
 public:
  Gate() { std::fegetenv(&host_mode_); }

  bool read(const ModelFile& file, std::uint64_t offset, std::span<std::byte> into) {
    struct Restore {
      std::fenv_t mode{};
      ~Restore() { std::fesetenv(&mode); }
    };
    const std::lock_guard lock(mutex_);
    Restore ours;
    std::fegetenv(&ours.mode);
    std::fesetenv(&host_mode_);
    return file.read(offset, into);
  }

 private:
  std::mutex mutex_;
  std::fenv_t host_mode_{};
};

class HostFile final : public Source {
 public:
  HostFile(const ModelFile& file, Gate& gate) : file_(file), gate_(gate) {}

  const std::string& name() const override { return file_.name; }
  std::uint64_t size() const override { return file_.read ? file_.size : file_.bytes.size(); }
  bool prefers_order() const override { return static_cast<bool>(file_.read); }

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    if (into.empty()) return;
    if (offset > size() || into.size() > size() - offset) {
      fail(ErrorCode::bad_model, "{} is cut off before byte {}; download or copy it again", name(),
           offset + into.size());
    }
    if (!file_.read) {
      std::ranges::copy(file_.bytes.subspan(offset, into.size()), into.begin());
    } else if (!gate_.read(file_, offset, into)) {
      fail(ErrorCode::bad_model, "cannot read {}: its callback failed on the {} bytes from {}",
           name(), into.size(), offset);
    }
  }

 private:
  const ModelFile& file_;
  Gate& gate_;
};

class HostFolder final : public Folder {
 public:
  explicit HostFolder(std::span<const ModelFile> files) : files_(files) {}

  const std::string& name() const override { return name_; }

  std::unique_ptr<Source> find(std::string_view file) const override {
    const auto found = std::ranges::find(files_, file, &ModelFile::name);
    return found == files_.end() ? nullptr : std::make_unique<HostFile>(*found, gate_);
  }

  void list(const std::function<void(std::string_view)>& visit) const override {
    for (const ModelFile& file : files_) visit(file.name);
  }

 private:
  std::span<const ModelFile> files_;
  std::string name_ = "the list of files";
  mutable Gate gate_;
};

}  // namespace

Location locate(std::span<const ModelFile> files) {
  if (files.empty()) fail(ErrorCode::invalid_input, "the list of the model's files is empty");
  for (const ModelFile& file : files) {
    if (file.name.empty()) fail(ErrorCode::invalid_input, "one of the model's files has no name");
    if (file.read ? !file.bytes.empty() || file.size == 0 : file.size != 0) {
      fail(ErrorCode::invalid_input, "give {} either `bytes`, or both `size` and `read`",
           file.name);
    }
    if (std::ranges::count(files, file.name, &ModelFile::name) > 1) {
      fail(ErrorCode::invalid_input, "two of the model's files are named {}", file.name);
    }
  }
  return {std::make_shared<HostFolder>(files), files.size() == 1 ? files[0].name : ""};
}

}  // namespace gpt2
