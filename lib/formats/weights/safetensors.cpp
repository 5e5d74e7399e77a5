// The format: the header's length in 8 bytes, a JSON header, then the data.
#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/files/files.hpp"
#include "formats/weights/readers.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {
namespace {

/// In the order of `Type`.
constexpr std::array<std::string_view, std::size_t(Type::other)> type_names = {
    "F32", "F16", "BF16", "I8", "U8", "I32", "U32"};

Type type_named(std::string_view name) {
  return Type(std::ranges::find(type_names, name) - type_names.begin());
}

class HeaderReader {
 public:
  HeaderReader(const Source& source, std::uint64_t data_start)
      : source_(source), data_start_(data_start) {}

  void visit(json::Path path, const json::Value& value) {
    if (path.size() < 2 || path[0].key == "__metadata__") return;
    if (tensors_.empty() || tensors_.back().name != path[0].key) start_tensor(path[0].key);
    Tensor& tensor = tensors_.back();

    if (path[1].key == "dtype") {
      const auto* name = std::get_if<std::string_view>(&value);
      tensor.type = name != nullptr ? type_named(*name) : Type::other;
    } else if (path[1].key == "shape" && path.size() == 3) {
      if (tensor.shape.size() == max_rank) damaged("has too many dimensions");
      tensor.shape.push_back(count(value));
    } else if (path[1].key == "data_offsets" && path.size() == 3 && path[2].index < 2) {
      (path[2].index == 0 ? begin_ : end_) = count(value);
    }
  }

  std::vector<Tensor> finish() {
    finish_tensor();
    if (needed_bytes_ > source_.size()) {
      fail(ErrorCode::bad_model,
           "{} is cut off: it has {} of its {} bytes; download or copy it again", source_.name(),
           source_.size(), needed_bytes_);
    }
    return std::move(tensors_);
  }

 private:
  void start_tensor(const std::string& name) {
    finish_tensor();
    if (tensors_.size() == max_tensors || name.size() > max_name_bytes) {
      fail(ErrorCode::bad_model, "{} is beyond the limit of {} tensors with names of {} bytes",
           source_.name(), max_tensors, max_name_bytes);
    }
    tensors_.push_back({.name = name, .shape = {}, .source = &source_});
    begin_ = end_ = -1;
  }

  void finish_tensor() {
    if (tensors_.empty()) return;
    Tensor& tensor = tensors_.back();
    if (begin_ < 0 || end_ < begin_) damaged("has no place in the file");
    tensor.offset = data_start_ + begin_;
    needed_bytes_ = std::max(needed_bytes_, data_start_ + end_);

    // In double, which cannot overflow here and is exact for any file that exists.
    auto bytes = static_cast<double>(bytes_of(tensor.type));
    for (const std::int64_t size : tensor.shape) bytes *= static_cast<double>(size);
    if (tensor.type != Type::other && bytes != static_cast<double>(end_ - begin_)) {
      damaged("has a shape that does not match its size");
    }
  }

  std::int64_t count(const json::Value& value) const {
    const auto* number = std::get_if<std::int64_t>(&value);
    if (number == nullptr || *number < 0) damaged("has a size that is no whole number");
    return *number;
  }

  [[noreturn]] void damaged(std::string_view fault) const {
    fail(ErrorCode::bad_model, "{} is damaged: tensor {} {}; download or copy it again",
         source_.name(), tensors_.back().name, fault);
  }

  const Source& source_;
  std::uint64_t data_start_;
  std::uint64_t needed_bytes_ = 0;
  std::vector<Tensor> tensors_;
  std::int64_t begin_ = -1;
  std::int64_t end_ = -1;
};

}  // namespace

std::string_view safetensors_name(Type type) { return type_names.at(std::size_t(type)); }

std::vector<Tensor> read_safetensors(const Source& source) {
  refuse_impostor(source);
  std::uint64_t header_bytes = 0;
  source.read(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > max_header_bytes) {
    fail(ErrorCode::bad_model,
         "{} is not a safetensors file, whatever its name; save the model with transformers' "
         "save_pretrained",
         source.name());
  }

  HeaderReader reader(source, sizeof header_bytes + header_bytes);
  json::walk(source, sizeof header_bytes, header_bytes,
             [&](json::Path path, const json::Value& value) { reader.visit(path, value); });
  return reader.finish();
}

}  // namespace gpt2::formats
