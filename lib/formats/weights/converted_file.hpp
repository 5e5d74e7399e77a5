// What `convert` wrote, shown as a folder: the config and the tokenizer's files that it holds, and
// itself as model.safetensors.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "formats/files/source.hpp"
#include "formats/weights/state_dict.hpp"
#include "gpt2/options.hpp"

namespace gpt2::formats {

/// True also for a file that another tool has saved again, though that does not open.
bool is_converted(const Source& source);

class ConvertedFile final : public Folder {
 public:
  /// Null unless the location is such a file, or a folder whose model.safetensors is.
  static std::shared_ptr<const ConvertedFile> open(const Location& location);

  class Front;
  /// Reads the header, and checks it against its checksum. `file` is in `home`.
  ConvertedFile(std::shared_ptr<const Folder> home, std::unique_ptr<Front> file);
  ~ConvertedFile() override;

  const std::string& name() const override;
  /// A file that it holds is checked before it is returned.
  std::unique_ptr<Source> find(std::string_view file) const override;

  /// Tells its own state dict how the tensors are laid out.
  void adapt(StateDict& state_dict) const;
  /// Whether its source prefers to be read in order, and its version allows that.
  bool reads_in_order() const;

  Precision precision() const { return precision_; }
  /// Whether it gives the bits that its source gives at that precision.
  bool runs_at(Precision precision) const {
    return precision == precision_ || precision_ == Precision::f32;
  }
  /// Fails as `invalid_input` if it cannot run at that precision.
  void require(Precision precision) const;

  /// Fails unless every tensor matches its checksum. Bytes are summed as they are read, so after a
  /// load little is left to read. No read may be under way.
  void verify() const;

  std::uint64_t memory_bytes() const;

 private:
  class Whole;

  /// What has been read of one tensor.
  struct Tally {
    std::atomic<std::uint64_t> bytes = 0;
    std::atomic<std::uint32_t> crc = 0;
  };

  void read_metadata();
  void read_checksums();
  void read_weights(std::uint64_t offset, std::span<std::byte> into) const;
  void catch_up(std::uint64_t offset) const;
  void read_and_tally(std::uint64_t offset, std::span<std::byte> into) const;
  void verify(std::size_t tensor) const;
  std::uint32_t crc_of(std::uint64_t offset, std::uint64_t size) const;
  [[noreturn]] void damaged(std::string_view fault) const;

  std::shared_ptr<const Folder> home_;
  std::unique_ptr<Front> file_;
  int version_ = 0;
  Precision precision_ = Precision::f32;
  std::vector<Tensor> tensors_;  ///< In the file's order, without gaps.
  std::vector<std::uint32_t> checksums_;
  mutable std::vector<Tally> tallies_;
  mutable std::uint64_t read_up_to_ = 0;  ///< Kept only while it reads in order.
};

}  // namespace gpt2::formats
