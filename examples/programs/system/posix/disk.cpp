#include "system/disk.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace cli {
namespace {

[[noreturn]] void throw_last_error() { throw std::system_error(errno, std::generic_category()); }

class File final : public Reader, public Lockable {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {
    if (descriptor_ < 0) throw_last_error();
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override {
    if (descriptor_ != STDIN_FILENO) close(descriptor_);
  }

  std::uint64_t size() const override {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) throw_last_error();
    return S_ISREG(status.st_mode) ? static_cast<std::uint64_t>(status.st_size) : 0;
  }

  bool is_file_of(Stream stream) const override {
    struct stat ours {};
    struct stat theirs {};
    return fstat(descriptor_, &ours) == 0 && S_ISREG(ours.st_mode) &&
           fstat(int(stream), &theirs) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
  }

  std::optional<std::string> read(std::chrono::milliseconds patience) override {
    pollfd input{.fd = descriptor_, .events = POLLIN, .revents = 0};
    if (poll(&input, 1, static_cast<int>(patience.count())) <= 0) return "";

    std::string bytes(std::size_t{16} * 1024, '\0');
    const ssize_t count = ::read(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) return "";
    if (count < 0) throw_last_error();
    if (count == 0) return {};
    bytes.resize(static_cast<std::size_t>(count));
    return bytes;
  }

  bool try_lock() override {
    return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  }

 private:
  int descriptor_;
};

}  // namespace

std::unique_ptr<Reader> Reader::open(const std::string& path) {
  return std::make_unique<File>(path == "-" ? STDIN_FILENO
                                            : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

std::unique_ptr<Lockable> Lockable::open(const std::filesystem::path& path) {
  return std::make_unique<File>(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
}

bool sync_to_disk(std::FILE* file) {
  return fsync(fileno(file)) == 0 || errno == EINVAL || errno == ENOTSUP;
}

}  // namespace cli
