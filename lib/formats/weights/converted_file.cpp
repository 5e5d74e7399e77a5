#include "formats/weights/converted_file.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "base/failure.hpp"
#include "base/precision.hpp"
#include "formats/encodings/json.hpp"
#include "formats/files/crc32c.hpp"
#include "formats/files/cursor.hpp"
#include "formats/weights/converted_format.hpp"
#include "formats/weights/readers.hpp"
#include "gpt2/version.hpp"

namespace gpt2::formats {
namespace {

constexpr std::string_view weights_name = "model.safetensors";
constexpr std::uint64_t length_bytes = 8;
constexpr std::size_t buffer_bytes = 64 << 10;
/// More than any reader looks at to tell a format.
constexpr std::uint64_t look_ahead_bytes = 1 << 10;
/// A header, a spiece.model and a table at their limits.
constexpr std::uint64_t max_front_bytes = 160 << 20;

class Slice final : public Source {
 public:
  Slice(std::string name, const Source& whole, std::uint64_t offset, std::uint64_t size)
      : name_(std::move(name)), whole_(whole), offset_(offset), size_(size) {}

  const std::string& name() const override { return name_; }
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    require_bytes(*this, offset, into.size());
    whole_.read(offset_ + offset, into);
  }

 private:
  std::string name_;
  const Source& whole_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

bool has_signature(const Source& source) {
  constexpr std::size_t size = converted::signature.size();
  return source.size() >= length_bytes + size &&
         Cursor(source, length_bytes).text(size) == converted::signature;
}

[[noreturn]] void fail_rewritten(const Source& source) {
  fail(ErrorCode::bad_model,
       "{} was a converted file, but another tool has rewritten it; convert the original model "
       "again",
       source.name());
}

}  // namespace

/// Keeps the start of the file, which is parsed more than once and out of order, so that the file
/// itself is still read once.
class ConvertedFile::Front final : public Source {
 public:
  explicit Front(std::unique_ptr<Source> file) : file_(std::move(file)) {}

  const std::string& name() const override { return file_->name(); }
  std::uint64_t size() const override { return file_->size(); }
  bool prefers_order() const override { return file_->prefers_order(); }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    const std::size_t start = std::min<std::uint64_t>(offset, kept_.size());
    const std::size_t count = std::min(into.size(), kept_.size() - start);
    std::copy_n(kept_.begin() + static_cast<std::ptrdiff_t>(start), count, into.begin());
    file_->read(offset + count, into.subspan(count));
  }

  void keep_up_to(std::uint64_t end) {
    const std::size_t start = kept_.size();
    end = std::min(end, size());
    if (end <= start) return;
    kept_.reserve(end);
    kept_.resize(end);
    file_->read(start, std::span(kept_).subspan(start));
  }
  std::uint64_t kept_bytes() const { return kept_.size(); }

 private:
  std::unique_ptr<Source> file_;
  std::vector<std::byte> kept_;
};

class ConvertedFile::Whole final : public Source {
 public:
  explicit Whole(const ConvertedFile& owner) : owner_(owner) {}

  const std::string& name() const override { return owner_.name(); }
  std::uint64_t size() const override { return owner_.file_->size(); }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    owner_.read_weights(offset, into);
  }

 private:
  const ConvertedFile& owner_;
};

bool is_converted(const Source& source) {
  // This recognises a file even if it is cut off within its header.
  if (has_signature(source)) return true;
  if (format_of(source) != Format::safetensors) return false;
  const std::uint64_t header_bytes = Cursor(source).number(length_bytes);
  if (header_bytes > std::min(max_header_bytes, source.size() - length_bytes)) return false;

  const std::string config = std::string(converted::file_prefix).append("config.json");
  bool found = false;
  json::walk(source, length_bytes, header_bytes, [&](json::Path path, const json::Value& value) {
    if (path.size() != 2) return;
    const bool named = path[0].key == "__metadata__" && path[1].key == "format" &&
                       value == json::Value(converted::format);
    // Some tools drop the metadata.
    found = found || named || path[0].key == config;
  });
  return found;
}

std::shared_ptr<const ConvertedFile> ConvertedFile::open(const Location& location) {
  auto file = location.folder->find(location.file.empty() ? weights_name : location.file);
  if (!file) return nullptr;
  auto front = std::make_unique<Front>(std::move(file));
  front->keep_up_to(look_ahead_bytes);
  if (!is_converted(*front)) return nullptr;
  return std::make_shared<ConvertedFile>(location.folder, std::move(front));
}

ConvertedFile::ConvertedFile(std::shared_ptr<const Folder> home, std::unique_ptr<Front> file)
    : home_(std::move(home)), file_(std::move(file)) {
  // The version comes first: a newer file may differ in all the rest.
  read_metadata();
  tensors_ = read_safetensors(*file_);
  read_checksums();
  tallies_ = std::vector<Tally>(tensors_.size());
  if (version_ == 1) return;
  for (const Tensor& tensor : tensors_) {
    if (tensor.name.starts_with(converted::file_prefix))
      read_up_to_ = tensor.offset + tensor.bytes();
  }
  if (read_up_to_ > max_front_bytes) damaged("its config and tokenizer do not come first");
  file_->keep_up_to(read_up_to_);
}

ConvertedFile::~ConvertedFile() = default;

const std::string& ConvertedFile::name() const { return file_->name(); }

bool ConvertedFile::reads_in_order() const { return version_ > 1 && file_->prefers_order(); }

void ConvertedFile::adapt(StateDict& state_dict) const {
  state_dict.converted = true;
  state_dict.quantized = precision_ == Precision::int8;
  state_dict.int8_in_blocks = version_ > 1;
  for (Tensor& tensor : state_dict.tensors) {
    // This class has used the checksums and the files.
    tensor.used = tensor.key.empty();
    // GPT-2's layers have a row for each input, and the file has one for each output.
    if (version_ > 1 && tensor.key.starts_with("h.") && tensor.shape.size() == 2) {
      std::swap(tensor.shape[0], tensor.shape[1]);
      tensor.strides = {1, tensor.shape[0]};
    }
  }
}

void ConvertedFile::read_metadata() {
  const std::uint64_t header_bytes = Cursor(*file_).number(length_bytes);
  require_bytes(*file_, length_bytes, header_bytes);
  file_->keep_up_to(length_bytes + std::min(header_bytes, max_header_bytes));
  std::optional<Precision> precision;
  json::walk(*file_, length_bytes, header_bytes, [&](json::Path path, const json::Value& value) {
    const auto* text = std::get_if<std::string_view>(&value);
    if (path.size() != 2 || path[0].key != "__metadata__" || text == nullptr) return;
    if (path[1].key == "format_version") {
      std::from_chars(text->data(), text->data() + text->size(), version_);
    }
    for (const Precision known : {Precision::int8, Precision::f16, Precision::f32}) {
      if (path[1].key == "precision" && *text == name_of(known)) precision = known;
    }
  });
  if (version_ > converted::version) {
    fail(ErrorCode::bad_model,
         "{} is from a newer libgpt2: its format version is {}, and libgpt2 {} reads up to {}; "
         "update libgpt2, or convert the model again with this one",
         name(), version_, version, converted::version);
  }
  if (!has_signature(*file_)) fail_rewritten(*file_);
  if (version_ < 1 || !precision) damaged("it names no version or no precision");
  precision_ = *precision;
}

void ConvertedFile::read_checksums() {
  // A tool that keeps the signature still has its own order for the tensors, or drops or adds some.
  const auto table = std::ranges::find(tensors_, converted::checksums, &Tensor::name);
  const std::vector<std::int64_t> one_for_each = {std::ssize(tensors_)};
  if (table == tensors_.end() || table->type != Type::u32) damaged("it has no checksums");
  if (table != tensors_.begin() || table->shape != one_for_each) fail_rewritten(*file_);
  checksums_.resize(tensors_.size());
  file_->keep_up_to(tensors_[0].offset + tensors_[0].bytes());
  file_->read(tensors_[0].offset, std::as_writable_bytes(std::span(checksums_)));
  if (crc_of(0, tensors_[0].offset) != checksums_[0]) {
    fail(ErrorCode::bad_model,
         "{} is damaged, or another tool has rewritten it: its header does not match its checksum; "
         "copy it again, or convert the original model again",
         name());
  }

  std::uint64_t end = tensors_[0].offset;
  for (std::size_t i = 0; i < tensors_.size(); end += tensors_[i++].bytes()) {
    if (tensors_[i].type == Type::other || tensors_[i].offset != end) {
      damaged(fmt::format("tensor {} is out of place", tensors_[i].name));
    }
  }
  if (end != file_->size()) damaged(fmt::format("it has {} bytes, not {}", file_->size(), end));
}

std::unique_ptr<Source> ConvertedFile::find(std::string_view file) const {
  if (file == weights_name) return std::make_unique<Whole>(*this);
  const std::string held = std::string(converted::file_prefix).append(file);
  const auto tensor = std::ranges::find(tensors_, held, &Tensor::name);
  if (tensor == tensors_.end()) return nullptr;
  const auto index = static_cast<std::size_t>(tensor - tensors_.begin());
  verify(index);
  return std::make_unique<Slice>(fmt::format("{}/{}", name(), file), *file_, tensor->offset,
                                 tensors_[index].bytes());
}

void ConvertedFile::require(Precision precision) const {
  if (runs_at(precision)) return;
  fail(ErrorCode::invalid_input,
       "{0} holds its weights at {1}, and cannot run at {2}; use `precision = {1}`, or convert the "
       "original model at {2}",
       name(), name_of(precision_), name_of(precision));
}

void ConvertedFile::read_weights(std::uint64_t offset, std::span<std::byte> into) const {
  if (into.empty()) return;
  if (reads_in_order()) {
    catch_up(offset);
    read_up_to_ = std::max(read_up_to_, offset + into.size());
  }
  read_and_tally(offset, into);
}

/// Reads what a load passes over, such as the positions beyond its context, for the checksums.
void ConvertedFile::catch_up(std::uint64_t offset) const {
  std::vector<std::byte> buffer;
  for (; read_up_to_ < std::min(offset, file_->size()); read_up_to_ += buffer.size()) {
    const auto next = std::ranges::upper_bound(tensors_, read_up_to_, {}, &Tensor::offset);
    const std::uint64_t end =
        std::min(offset, next != tensors_.end() ? next->offset : file_->size());
    buffer.resize(std::min<std::uint64_t>(buffer_bytes, end - read_up_to_));
    read_and_tally(read_up_to_, buffer);
  }
}

void ConvertedFile::read_and_tally(std::uint64_t offset, std::span<std::byte> into) const {
  file_->read(offset, into);
  const auto after = std::ranges::upper_bound(tensors_, offset, {}, &Tensor::offset);
  if (after == tensors_.begin()) return;
  const auto index = static_cast<std::size_t>(after - tensors_.begin() - 1);
  const std::uint64_t end = tensors_[index].offset + tensors_[index].bytes();
  if (offset + into.size() > end) return;
  tallies_[index].crc ^= crc32c_share(crc32c(into), end - offset - into.size());
  tallies_[index].bytes += into.size();
}

void ConvertedFile::verify() const {
  for (std::size_t i = 1; i < tensors_.size(); ++i) verify(i);
}

void ConvertedFile::verify(std::size_t tensor) const {
  Tally& tally = tallies_[tensor];
  // A tally counts only if the tensor was read whole, and just once.
  if (tally.bytes != tensors_[tensor].bytes()) {
    tally.crc = crc_of(tensors_[tensor].offset, tensors_[tensor].bytes());
    tally.bytes = tensors_[tensor].bytes();
  }
  if (tally.crc != checksums_[tensor]) {
    damaged(fmt::format("tensor {} does not match its checksum", tensors_[tensor].name));
  }
}

std::uint32_t ConvertedFile::crc_of(std::uint64_t offset, std::uint64_t size) const {
  std::vector<std::byte> buffer;
  std::uint32_t crc = 0;
  for (std::uint64_t done = 0; done < size; done += buffer.size()) {
    buffer.resize(std::min<std::uint64_t>(buffer_bytes, size - done));
    file_->read(offset + done, buffer);
    crc = crc32c(buffer, crc);
  }
  return crc;
}

std::uint64_t ConvertedFile::memory_bytes() const {
  // With its name and shape, its checksum and its tally, in vectors that have grown.
  constexpr std::uint64_t tensor_bytes = 3 * sizeof(Tensor) + 256;
  return buffer_bytes + file_->kept_bytes() + tensors_.size() * tensor_bytes;
}

void ConvertedFile::damaged(std::string_view fault) const { fail_damaged(*file_, fault); }

}  // namespace gpt2::formats
