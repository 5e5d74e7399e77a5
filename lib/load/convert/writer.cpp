#include "load/convert/writer.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/precision.hpp"
#include "base/units.hpp"
#include "formats/files/crc32c.hpp"
#include "formats/weights/converted_format.hpp"
#include "formats/weights/readers.hpp"

namespace gpt2::load {

namespace converted = formats::converted;

Writer::Writer(const std::filesystem::path& path, Precision precision,
               std::vector<TensorHeader> tensors)
    : file_(path), tensors_(std::move(tensors)) {
  tensors_.insert(
      tensors_.begin(),
      {std::string(converted::checksums), formats::Type::u32, {std::ssize(tensors_) + 1}});

  std::string header = fmt::format(R"({}"format_version":"{}","precision":"{}"}})",
                                   converted::signature, converted::version, name_of(precision));
  std::uint64_t end = 0;
  for (const TensorHeader& tensor : tensors_) {
    std::string shape;
    std::uint64_t bytes = bytes_of(tensor.type);
    for (const std::int64_t size : tensor.shape) {
      shape += fmt::format("{}{}", shape.empty() ? "" : ",", size);
      bytes *= size;
    }
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                          tensor.name, safetensors_name(tensor.type), shape, end, end + bytes);
    next_offsets_.push_back(end);
    end += bytes;
  }
  header += '}';
  header.resize(round_up(header.size(), sizeof(std::uint64_t)), ' ');

  const std::uint64_t header_bytes = header.size();
  header.insert(0, reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes);
  file_.write(0, std::as_bytes(std::span(header)));
  for (std::uint64_t& offset : next_offsets_) offset += header.size();
  checksums_.resize(tensors_.size());
  checksums_[0] = crc32c(std::as_bytes(std::span(header)));
  written_bytes_ = next_offsets_[1];
  file_bytes_ = header.size() + end;
}

void Writer::append_bytes(std::string_view name, std::span<const std::byte> bytes) {
  const std::size_t index =
      std::ranges::find(tensors_, name, &TensorHeader::name) - tensors_.begin();
  file_.write(next_offsets_.at(index), bytes);
  next_offsets_[index] += bytes.size();
  checksums_[index] = crc32c(bytes, checksums_[index]);
  written_bytes_ += bytes.size();
}

std::uint64_t Writer::finish() {
  if (written_bytes_ != file_bytes_) fail(ErrorCode::internal, "a tensor was left unwritten");
  file_.write(next_offsets_[0], std::as_bytes(std::span(checksums_)));
  file_.commit();
  return file_bytes_;
}

}  // namespace gpt2::load
