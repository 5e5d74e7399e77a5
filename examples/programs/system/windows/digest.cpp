#include <windows.h>

#include "system/disk.hpp"
// After windows.h, whose types it uses.
#include <bcrypt.h>

#include <memory>

#include "terminal/failure.hpp"

namespace cli {
namespace {

void check(NTSTATUS status) {
  if (status < 0) fail(ErrorCode::internal, "Windows cannot compute the checksum");
}

}  // namespace

std::vector<unsigned char> digest(Algorithm algorithm,
                                  const std::function<std::optional<std::string>()>& next) {
  using Owner = std::unique_ptr<void, void (*)(void*)>;
  const bool sha1 = algorithm == Algorithm::sha1;

  BCRYPT_ALG_HANDLE provider = nullptr;
  check(BCryptOpenAlgorithmProvider(
      &provider, sha1 ? BCRYPT_SHA1_ALGORITHM : BCRYPT_SHA256_ALGORITHM, nullptr, 0));
  const Owner provider_owner(provider, [](void* open) { BCryptCloseAlgorithmProvider(open, 0); });
  BCRYPT_HASH_HANDLE hash = nullptr;
  check(BCryptCreateHash(provider, &hash, nullptr, 0, nullptr, 0, 0));
  const Owner hash_owner(hash, [](void* open) { BCryptDestroyHash(open); });

  while (std::optional<std::string> bytes = next()) {
    check(BCryptHashData(hash, reinterpret_cast<UCHAR*>(bytes->data()), ULONG(bytes->size()), 0));
  }
  std::vector<unsigned char> result(sha1 ? 20 : 32);
  check(BCryptFinishHash(hash, result.data(), ULONG(result.size()), 0));
  return result;
}

}  // namespace cli
