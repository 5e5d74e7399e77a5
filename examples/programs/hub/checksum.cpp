#include "hub/checksum.hpp"

#include <iomanip>
#include <utility>

#include "files/input.hpp"
#include "hub/digest.hpp"
#include "system/signals.hpp"
#include "terminal/format.hpp"

namespace cli::hub {
namespace {

constexpr std::size_t sha1_digits = 40;
constexpr std::size_t sha256_digits = 64;

}  // namespace

bool is_hash(std::string_view text) {
  return (text.size() == sha1_digits || text.size() == sha256_digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool has_hash(const std::filesystem::path& file, const std::string& hash) {
  const bool git_blob = hash.size() == sha1_digits;
  std::string header = git_blob ? concat("blob ", std::filesystem::file_size(file), '\0') : "";
  Input input(file.string());
  const auto next = [&]() -> std::optional<std::string> {
    check_interrupt();
    if (!header.empty()) return std::exchange(header, {});
    if (input.ended()) return {};
    return input.read(std::chrono::milliseconds(100));
  };

  std::string digits;
  for (const unsigned byte : digest(git_blob ? Algorithm::sha1 : Algorithm::sha256, next)) {
    digits += concat(std::hex, std::setfill('0'), std::setw(2), byte);
  }
  return digits == hash;
}

}  // namespace cli::hub
