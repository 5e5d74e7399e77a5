#include "formats/encodings/table.hpp"

#include <bit>
#include <string>

#include "base/failure.hpp"
#include "formats/files/crc32c.hpp"
#include "formats/files/files.hpp"

namespace gpt2::formats::table {
namespace {

constexpr std::uint64_t footer_bytes = 48;
constexpr std::uint64_t magic = 0xDB4775248B80FB57;

/// Reads where a block lies, and checks the two things that follow it: its kind and its checksum.
Cursor read_block(Cursor& handle) {
  const Source& source = handle.source();
  Cursor cursor(source, handle.varint());
  const Cursor block = cursor.part(handle.varint());
  const std::uint8_t compression = cursor.byte();

  std::uint32_t crc = 0;
  for (Cursor rest(source, block.offset(), block.left() + 1); rest.left() > 0;) {
    const std::string piece = rest.text(std::min<std::uint64_t>(rest.left(), 4096));
    crc = crc32c(std::as_bytes(std::span(piece)), crc);
  }
  if (crc != unmask(cursor.number(4))) fail_damaged(source, "a block fails its checksum");
  if (compression != 0) {
    fail(ErrorCode::bad_model,
         "{} is compressed, as no TensorFlow checkpoint is; restore it and save it again",
         source.name());
  }
  return block;
}

/// Each key is stored without the start that it shares with the key before. The block ends with a
/// list of restart points, which a walk does not need.
void walk_block(Cursor block, const Visitor& visit) {
  Cursor end = block;
  end.skip(block.left() - std::min<std::uint64_t>(block.left(), 4));
  const std::uint64_t list_bytes = 4 * (end.number(4) + 1);
  if (list_bytes > block.left()) fail_damaged(block.source(), "a block is too short");

  std::string key;
  for (Cursor entries = block.part(block.left() - list_bytes); entries.left() > 0;) {
    const std::uint64_t shared_bytes = entries.varint();
    const std::uint64_t own_bytes = entries.varint();
    const std::uint64_t value_bytes = entries.varint();
    if (shared_bytes > key.size() || own_bytes > max_key_bytes - shared_bytes) {
      fail_damaged(block.source(), "a name has an impossible length");
    }
    key.resize(shared_bytes);
    key += entries.text(own_bytes);
    Cursor value = entries.part(value_bytes);
    visit(key, value);
  }
}

}  // namespace

void walk(const Source& source, const Visitor& visit) {
  refuse_impostor(source);
  if (source.size() > max_file_bytes) {
    fail(ErrorCode::bad_model, "{} has {} bytes, more than the limit of {} for an index",
         source.name(), source.size(), max_file_bytes);
  }
  if (source.size() < footer_bytes || Cursor(source, source.size() - 8).number(8) != magic) {
    fail(ErrorCode::bad_model,
         "{} is cut off, or is no TensorFlow index; download or copy it again", source.name());
  }
  Cursor footer(source, source.size() - footer_bytes);
  read_block(footer);  // The block of filters, which only speed up look-ups.

  std::uint64_t end_of_last = 0;
  walk_block(read_block(footer), [&](std::string_view /*last_key*/, Cursor& handle) {
    const Cursor block = read_block(handle);
    // Without this, a small file could list one block many times and take very long to read.
    if (block.offset() < end_of_last) fail_damaged(source, "its blocks overlap");
    end_of_last = block.offset() + block.left();
    walk_block(block, visit);
  });
}

Field read_field(Cursor& message) {
  enum Wire { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };
  const std::uint64_t tag = message.varint();
  const std::uint64_t id = tag >> 3U;
  switch (tag & 7U) {
    case varint:
      return {id, message.varint(), message.part(0)};
    case fixed64:
      return {id, message.number(8), message.part(0)};
    case sized:
      return {id, 0, message.part(message.varint())};
    case fixed32:
      return {id, message.number(4), message.part(0)};
    default:
      fail_damaged(message.source(), "an entry has a field of an unknown kind");
  }
}

std::uint32_t unmask(std::uint64_t checksum) {
  return std::rotl(static_cast<std::uint32_t>(checksum) - 0xA282EAD8U, 15);
}

}  // namespace gpt2::formats::table
