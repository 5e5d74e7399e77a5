#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "terminal/failure.hpp"

namespace cli::hub {

/// A failure that may pass: a broken connection, or a busy server.
struct Outage : Failure {
  explicit Outage(const std::string& message, std::optional<std::chrono::seconds> asked = {})
      : Failure({ErrorCode::bad_model, message}), retry_after(asked) {}

  std::optional<std::chrono::seconds> retry_after;  ///< The wait that the server asks for.
};

struct Response {
  /// Empty where it is absent.
  std::string header(const std::string& lower_case_name) const;

  int status = 0;
  std::map<std::string, std::string> headers = {};
  std::string redirect = {};  ///< An absolute URL, if the server points elsewhere.
  std::optional<std::chrono::seconds> retry_after = {};
  bool from_home = false;  ///< From the client's own server, not one that it pointed to.
};

std::string url_escaped(const std::string& text);

/// Makes one request at a time, and leaves redirects to its caller.
class HttpClient {
 public:
  using Receiver = std::function<void(const Response&, std::string_view bytes)>;

  /// The token goes only to URLs with the scheme, host and port of `home`.
  HttpClient(const std::string& home, std::string token);

  Response head(const std::string& url);
  /// Asks for the bytes from `offset` on. `receive` gets the body of a successful response.
  Response get(const std::string& url, std::uint64_t offset, const Receiver& receive);

 private:
  Response perform(const std::string& url, std::uint64_t offset, const Receiver* receive);

  std::string home_;
  std::string token_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace cli::hub
