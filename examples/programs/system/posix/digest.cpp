#include <openssl/evp.h>

#include <memory>

#include "system/disk.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

void check(bool succeeded) {
  if (!succeeded) fail(ErrorCode::internal, "OpenSSL cannot compute the checksum");
}

}  // namespace

std::vector<unsigned char> digest(Algorithm algorithm,
                                  const std::function<std::optional<std::string>()>& next) {
  const EVP_MD* kind = algorithm == Algorithm::sha1 ? EVP_sha1() : EVP_sha256();
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  check(context && EVP_DigestInit_ex(context.get(), kind, nullptr) == 1);
  while (const std::optional<std::string> bytes = next()) {
    check(EVP_DigestUpdate(context.get(), bytes->data(), bytes->size()) == 1);
  }
  std::vector<unsigned char> result(EVP_MD_size(kind));
  check(EVP_DigestFinal_ex(context.get(), result.data(), nullptr) == 1);
  return result;
}

}  // namespace cli
