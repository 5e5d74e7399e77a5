// Hashes from OpenSSL, or from Windows itself. posix/ and windows/ define this.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace cli::hub {

enum class Algorithm { sha1, sha256 };

/// Hashes the chunks that `next` returns, until it returns nothing.
std::vector<unsigned char> digest(Algorithm algorithm,
                                  const std::function<std::optional<std::string>()>& next);

}  // namespace cli::hub
