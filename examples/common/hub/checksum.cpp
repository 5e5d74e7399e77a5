#include "common/hub/checksum.hpp"

#include <openssl/evp.h>

#include <array>
#include <iomanip>
#include <memory>
#include <span>

#include "common/failure.hpp"
#include "common/input.hpp"
#include "common/signals.hpp"

namespace cli::hub {
namespace {

constexpr std::size_t sha1_digits = 40;
constexpr std::size_t sha256_digits = 64;

void check(bool succeeded) {
  if (!succeeded) fail(ErrorCode::internal, "OpenSSL cannot compute the checksum");
}

}  // namespace

bool is_hash(std::string_view text) {
  return (text.size() == sha1_digits || text.size() == sha256_digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool has_hash(const std::filesystem::path& file, const std::string& hash) {
  const bool git_blob = hash.size() == sha1_digits;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  check(context &&
        EVP_DigestInit_ex(context.get(), git_blob ? EVP_sha1() : EVP_sha256(), nullptr) == 1);
  const auto add = [&](const std::string& bytes) {
    check(EVP_DigestUpdate(context.get(), bytes.data(), bytes.size()) == 1);
  };

  if (git_blob) add(concat("blob ", std::filesystem::file_size(file), '\0'));
  Input input(file.string());
  while (!input.ended()) {
    add(input.read(std::chrono::milliseconds(100)));
    check_interrupt();
  }

  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(context.get(), digest.data(), &size) == 1);
  std::string digits;
  for (const unsigned byte : std::span(digest).first(size)) {
    digits += concat(std::hex, std::setfill('0'), std::setw(2), byte);
  }
  return digits == hash;
}

}  // namespace cli::hub
