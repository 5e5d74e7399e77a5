// TensorFlow's index and data, the text file `checkpoint`, and hparams.json.
#include <bit>

#include "formats/files/crc32c.hpp"
#include "fuzz/harness.hpp"

namespace gpt2::fuzz {
namespace {

std::string little_endian(std::uint64_t number, std::size_t bytes) {
  std::string text;
  for (; text.size() < bytes; number >>= 8U) text += static_cast<char>(number & 0xFFU);
  return text;
}

std::string varint(std::uint64_t number) {
  std::string text;
  for (; number >= 0x80; number >>= 7U) text += static_cast<char>(number | 0x80U);
  return text + static_cast<char>(number);
}

/// Returns the block's place.
std::string append_block(std::string& table, const std::string& entries) {
  const std::string block = entries + little_endian(0, 4);
  std::string place = varint(table.size()) + varint(block.size());
  const std::string checked = block + '\0';
  const std::uint32_t crc = crc32c(std::as_bytes(std::span(checked)));
  table += checked + little_endian(std::rotr(crc, 15) + 0xA282EAD8U, 4);
  return place;
}

/// No mutation would get past a block's checksum, so entries are given a sound table of their own.
std::string table_of(const std::string& entries) {
  std::string table;
  const std::string place = append_block(table, entries);
  std::string footer = append_block(table, "");
  footer += append_block(table, varint(0) + varint(0) + varint(place.size()) + place);
  footer.resize(40);
  return table + footer + little_endian(0xDB4775248B80FB57, 8);
}

/// The entries in a real index, which are all in its first block. They end where the block's list
/// of restarts begins, with a 0.
std::string entries_of(const std::string& table) {
  return table.substr(0, table.find(little_endian(0, 4)));
}

}  // namespace

void run(std::string_view input) {
  Files files = unpack(input);
  open_model({folder_of(files)});
  for (auto& [name, bytes] : files) {
    if (name.ends_with(".index")) bytes = table_of(entries_of(bytes));
  }
  open_model({folder_of(files)});
}

}  // namespace gpt2::fuzz
