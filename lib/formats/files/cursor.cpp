#include "formats/files/cursor.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace gpt2 {

void fail_damaged(const Source& source, std::string_view fault) {
  fail(ErrorCode::bad_model, "{} is damaged: {}; download or copy it again", source.name(), fault);
}

void require_bytes(const Source& source, std::uint64_t offset, std::uint64_t size) {
  if (offset <= source.size() && size <= source.size() - offset) return;
  fail(ErrorCode::bad_model,
       "{} is cut off: it has {} bytes, and should have at least {}; download or copy it again",
       source.name(), source.size(), std::max({offset, size, offset + size}));
}

Cursor::Cursor(const Source& source, std::uint64_t offset, std::uint64_t size)
    : source_(source), offset_(offset), end_(offset + size) {
  require_bytes(source, offset, size);
}

Cursor::Cursor(const Source& source, std::uint64_t offset)
    : Cursor(source, offset, source.size() - std::min(offset, source.size())) {}

void Cursor::require(std::uint64_t bytes) const {
  if (bytes <= left()) return;
  if (end_ == source_.size()) require_bytes(source_, offset_, bytes);
  fail_damaged(source_, fmt::format("the record at byte {} is longer than its place", offset_));
}

std::uint8_t Cursor::byte() {
  if (offset_ >= buffer_end_) {
    require(1);
    const auto fresh = std::span(buffer_).first(std::min<std::uint64_t>(buffer_.size(), left()));
    source_.read(offset_, fresh);
    buffer_begin_ = offset_;
    buffer_end_ = offset_ + fresh.size();
  }
  return static_cast<std::uint8_t>(buffer_[offset_++ - buffer_begin_]);
}

std::uint64_t Cursor::number(std::size_t bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes; ++i) value |= std::uint64_t{byte()} << 8 * i;
  return value;
}

std::uint64_t Cursor::varint() {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const std::uint64_t next = byte();
    value |= (next & 0x7FU) << shift;
    if (next < 0x80) return value;
  }
  fail_damaged(source_, "it has a number without an end");
}

std::string Cursor::text(std::size_t bytes) {
  require(bytes);
  std::string text(bytes, '\0');
  for (char& letter : text) letter = static_cast<char>(byte());
  return text;
}

void Cursor::skip(std::uint64_t bytes) {
  require(bytes);
  offset_ += bytes;
}

Cursor Cursor::part(std::uint64_t bytes) {
  Cursor part = *this;
  skip(bytes);
  part.end_ = offset_;
  part.buffer_end_ = std::min(buffer_end_, offset_);
  return part;
}

}  // namespace gpt2
