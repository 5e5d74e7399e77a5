// Finds a table's header and delimiter, by the name of one of its columns.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

struct TableHeader {
  char delimiter = ',';
  std::vector<std::string> names = {};  ///< Some may be empty.
  std::size_t start = 0;                ///< Where its bytes are in the file's head.
  std::size_t end = 0;
};

/// `head` is a file's first lines. Titles may stand above the header.
std::optional<TableHeader> find_header(std::string_view head, const std::string& column);

/// The names in the row that is likeliest to be the header.
std::vector<std::string> likeliest_names(std::string_view head);
/// The names in quotes, for a message.
std::string list_names(std::span<const std::string> names);

/// The places of the names that equal `column` or, failing that, differ only in case.
std::vector<std::size_t> places_of(const std::string& column,
                                   const std::vector<std::string>& names);

}  // namespace cli
