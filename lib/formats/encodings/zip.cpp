#include "formats/encodings/zip.hpp"

#include <algorithm>
#include <string>

#include "base/failure.hpp"

namespace gpt2::formats::zip {
namespace {

constexpr std::string_view entry_header = "PK\1\2";
constexpr std::string_view local_header = "PK\3\4";
constexpr std::string_view end_record = "PK\5\6";
constexpr std::string_view wide_end_record = "PK\6\6";
constexpr std::string_view wide_end_locator = "PK\6\7";

struct CentralDirectory {
  std::uint64_t entries = 0;
  std::uint64_t offset = 0;
};

void expect(Cursor& cursor, std::string_view signature) {
  if (cursor.text(signature.size()) == signature) return;
  fail_damaged(cursor.source(), "its zip directory points to no record");
}

/// The end record is last in the file, except for a comment of up to 65,535 bytes.
std::uint64_t find_end_record(const Source& archive) {
  constexpr std::uint64_t record_bytes = 22;
  constexpr std::uint64_t most_bytes = record_bytes + 0xFFFF;
  std::string tail(std::min(archive.size(), most_bytes), '\0');
  archive.read(archive.size() - tail.size(), std::as_writable_bytes(std::span(tail)));
  const std::size_t at = tail.rfind(end_record);
  if (at == std::string::npos || tail.size() - at < record_bytes) {
    fail(ErrorCode::bad_model,
         "{} is cut off: the directory at its end is missing; download or copy it again",
         archive.name());
  }
  return archive.size() - tail.size() + at;
}

CentralDirectory find_directory(const Source& archive) {
  constexpr std::uint64_t locator_bytes = 20;
  const std::uint64_t end = find_end_record(archive);
  Cursor locator(archive, end - std::min(end, locator_bytes));
  const bool wide = locator.text(4) == wide_end_locator;
  locator.skip(4);  // The disk.

  Cursor record(archive, wide ? locator.number(8) : end);
  expect(record, wide ? wide_end_record : end_record);
  record.skip(wide ? 28 : 6);  // Versions and disks.
  const std::uint64_t entries = record.number(wide ? 8 : 2);
  record.skip(wide ? 8 : 4);  // The directory's size.
  return {entries, record.number(wide ? 8 : 4)};
}

/// Zip64 stores each figure that does not fit 32 bits in an extra field, in the order given.
void widen(Cursor extras, std::initializer_list<std::uint64_t*> figures) {
  constexpr std::uint64_t wide_figures = 1;
  while (extras.left() >= 4) {
    const std::uint64_t kind = extras.number(2);
    Cursor field = extras.part(extras.number(2));
    for (std::uint64_t* figure : figures) {
      if (kind == wide_figures && *figure == 0xFFFFFFFF) *figure = field.number(8);
    }
  }
}

}  // namespace

void walk(const Source& archive,
          const std::function<void(std::string_view, const Member&)>& visit) {
  const CentralDirectory directory = find_directory(archive);
  if (directory.entries > max_entries) {
    fail(ErrorCode::bad_model,
         "{} has more entries than the limit of {}; save the model's state_dict alone",
         archive.name(), max_entries);
  }
  Cursor cursor(archive, directory.offset);
  for (std::uint64_t i = 0; i < directory.entries; ++i) {
    Member member;
    expect(cursor, entry_header);
    cursor.skip(6);  // Versions and flags.
    member.compressed = cursor.number(2) != 0;
    cursor.skip(4);  // The time.
    member.crc = static_cast<std::uint32_t>(cursor.number(4));
    std::uint64_t compressed_size = cursor.number(4);
    member.size = cursor.number(4);
    const std::uint64_t name_bytes = cursor.number(2);
    const std::uint64_t extra_bytes = cursor.number(2);
    const std::uint64_t comment_bytes = cursor.number(2);
    cursor.skip(8);  // The disk and attributes.
    member.header_offset = cursor.number(4);
    const std::string name = cursor.text(name_bytes);
    widen(cursor.part(extra_bytes), {&member.size, &compressed_size, &member.header_offset});
    cursor.skip(comment_bytes);
    visit(name, member);
  }
}

Cursor open(const Source& archive, const Member& member) {
  if (member.compressed) {
    fail(ErrorCode::bad_model,
         "{} is a compressed zip, which torch.save does not write; load it in PyTorch and save it "
         "again",
         archive.name());
  }
  Cursor cursor(archive, member.header_offset);
  expect(cursor, local_header);
  cursor.skip(22);  // What the directory has too.
  const std::uint64_t name_bytes = cursor.number(2);
  cursor.skip(name_bytes + cursor.number(2));
  return cursor.part(member.size);
}

}  // namespace gpt2::formats::zip
