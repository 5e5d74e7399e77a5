#include "files/output_file.hpp"

#include "system/disk.hpp"
#include "terminal/failure.hpp"

namespace cli {

OutputFile::OutputFile(const std::filesystem::path& path, Mode mode,
                       const std::filesystem::path& name)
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
  fail(ErrorCode::internal, "cannot write ", name_.string(), ": ", reason);
}

}  // namespace cli
