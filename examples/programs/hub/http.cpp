#include "hub/http.hpp"

#include <curl/curl.h>

#include <array>
#include <charconv>
#include <exception>

#include "gpt2/version.hpp"
#include "hub/settings.hpp"
#include "system/process.hpp"

namespace cli::hub {
namespace {

/// Gives "https://host:443". Messages show only this, since a URL may hold a password or a
/// signature.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, void (*)(void*)> owned(text, curl_free);
    return lower_case(owned ? text : "");
  };
  const bool valid = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const std::string scheme = valid ? part(CURLUPART_SCHEME) : "";
  if (scheme != "http" && scheme != "https") {
    fail(ErrorCode::bad_model, "'{}' is not an http or https address; check HF_ENDPOINT", url);
  }
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

struct Transfer {
  void take_header(std::string_view line) {
    // A proxy's answer may come before the server's.
    if (line.starts_with("HTTP/")) response.headers.clear();
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) return;
    response.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }

  void take_body(std::string_view bytes) {
    read_status();
    if (response.status == 200 || response.status == 206) (*receive)(response, bytes);
  }

  void read_status() {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    response.status = static_cast<int>(status);
  }

  CURL* curl;
  const HttpClient::Receiver* receive;
  Response response = {};
  std::exception_ptr failure = {};
};

/// No exception may pass through libcurl.
template <void (Transfer::*Take)(std::string_view)>
std::size_t callback(char* bytes, std::size_t /*one*/, std::size_t size, void* data) noexcept {
  auto& transfer = *static_cast<Transfer*>(data);
  try {
    (transfer.*Take)({bytes, size});
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

int stop_if_interrupted(void* /*data*/, curl_off_t /*to_receive*/, curl_off_t /*received*/,
                        curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  return interrupted() ? 1 : 0;
}

void set_connection_options(CURL* curl, std::chrono::seconds timeout) {
  const auto seconds = static_cast<long>(timeout.count());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("libgpt2/{}", gpt2::version).c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L * 1024);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, stop_if_interrupted);
  // The curl program reads these, but its library does not.
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    const std::string bundle = environment(variable);
    if (!bundle.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  }
}

std::optional<std::chrono::seconds> wait_asked_for(CURL* curl, const Response& response) {
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  // The hub's own header reads "resolvers";r=0;t=55 where no request remains for 55 seconds.
  std::string limit = response.header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view used_up = ";r=0;t=";
  if (const std::size_t at = limit.find(used_up); at != std::string::npos) {
    std::from_chars(limit.data() + at + used_up.size(), limit.data() + limit.size(), seconds);
  }
  if (seconds <= 0) return {};
  return std::chrono::seconds(seconds);
}

[[noreturn]] void fail_with_curl(CURLcode code, const std::string& origin, const char* detail) {
  const std::string reason = *detail != '\0' ? detail : curl_easy_strerror(code);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    fail(ErrorCode::bad_model,
         "cannot trust {} ({}); if your network has its own certificates, name their file in "
         "CURL_CA_BUNDLE",
         origin, reason);
  }
  throw Outage(fmt::format("the connection to {} failed ({})", origin, reason));
}

}  // namespace

std::string url_escaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                       curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

std::string Response::header(const std::string& lower_case_name) const {
  const auto found = headers.find(lower_case_name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(const std::string& home, std::string token)
    : home_(origin_of(home)), token_(std::move(token)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) fail(ErrorCode::internal, "libcurl cannot start");
}

Response HttpClient::head(const std::string& url) { return perform(url, 0, nullptr); }

Response HttpClient::get(const std::string& url, std::uint64_t offset, const Receiver& receive) {
  return perform(url, offset, &receive);
}

Response HttpClient::perform(const std::string& url, std::uint64_t offset,
                             const Receiver* receive) {
  const std::string origin = origin_of(url);
  if (home_.starts_with("https:") && !origin.starts_with("https:")) {
    fail(ErrorCode::bad_model, "{} points to {}, which is not encrypted", home_, origin);
  }
  CURL* curl = curl_.get();
  Transfer transfer{.curl = curl, .receive = receive, .response = {.from_home = origin == home_}};
  std::array<char, CURL_ERROR_SIZE> detail{};

  set_connection_options(curl, receive == nullptr ? lookup_timeout() : download_timeout());
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, receive == nullptr ? 1L : 0L);
  if (offset > 0) curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", offset).c_str());
  if (origin == home_ && !token_.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &callback<&Transfer::take_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &callback<&Transfer::take_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);

  const CURLcode code = curl_easy_perform(curl);
  transfer.read_status();
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  transfer.response.retry_after = wait_asked_for(curl, transfer.response);
  // The connection stays open, but no option, least of all the token, reaches the next request.
  curl_easy_reset(curl);

  check_interrupt();
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) fail_with_curl(code, origin, detail.data());
  return std::move(transfer.response);
}

}  // namespace cli::hub
