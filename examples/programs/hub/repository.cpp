#include "hub/repository.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "files/output_file.hpp"
#include "hub/checksum.hpp"
#include "system/environment.hpp"
#include "system/signals.hpp"

namespace cli::hub {
namespace {

namespace fs = std::filesystem;

constexpr int most_redirects = 10;

std::string endpoint() {
  std::string url(trimmed(environment("HF_ENDPOINT")));
  while (url.ends_with('/')) url.pop_back();
  return url.empty() ? "https://huggingface.co" : url;
}

std::string token() { return std::string(trimmed(environment("HF_TOKEN"))); }

std::optional<std::uint64_t> parse_size(std::string_view text) {
  std::uint64_t size = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), size).ec != std::errc()) return {};
  return size;
}

/// Empty unless the header holds a hash: other servers' ETags mean what they like.
std::string hash_in(std::string header) {
  if (header.starts_with("W/")) header.erase(0, 2);
  std::erase(header, '"');
  header = lower_case(header);
  return is_hash(header) ? header : "";
}

std::uint64_t size_on_disk(const fs::path& path) {
  return fs::exists(path) ? fs::file_size(path) : 0;
}

[[noreturn]] void refuse_web_page(const std::string& name) {
  fail(ErrorCode::bad_model, "the server sent a web page in place of ", name,
       "; sign in to this network, or check HF_ENDPOINT");
}

void check_response(const Response& response, const std::string& name) {
  if (!response.redirect.empty()) fail(ErrorCode::bad_model, name, " is redirected without end");
  const std::string answer = concat("the server answered HTTP ", response.status, " for ", name);
  if (response.status == 408 || response.status == 429 || response.status >= 500) {
    throw Outage(answer);
  }
  // The hub does not tell a stranger whether a repository is private or does not exist.
  if (response.status == 401 || response.status == 403) {
    fail(ErrorCode::bad_model, answer, "; check the name, and for a private or gated model ",
         token().empty() ? "set HF_TOKEN" : "that HF_TOKEN has access to it");
  }
  if (response.status != 200 && response.status != 206) fail(ErrorCode::bad_model, answer);
  if (lower_case(response.header("content-type")).starts_with("text/html")) refuse_web_page(name);
}

/// Repeats `attempt` after an outage, for as long as `progress` grows, and twice more.
template <class Attempt, class Progress>
auto persist(Attempt attempt, Progress progress) {
  std::uint64_t furthest = progress();
  for (int fruitless = 0;;) {
    try {
      return attempt();
    } catch (const Outage& outage) {
      fruitless = progress() > furthest ? 0 : fruitless + 1;
      furthest = std::max(furthest, progress());
      if (fruitless == 3) {
        fail(outage.code(), outage.what(), "; check the network and run this again",
             progress() > 0 ? ", which resumes the download" : "");
      }
      say(Level::debug, concat(outage.what(), "; trying again"));
      pause_for(std::chrono::milliseconds(200 * fruitless * fruitless));
    }
  }
}

bool is_intact(const RemoteFile& file, const fs::path& path) {
  if (file.size && *file.size != size_on_disk(path)) return false;
  return file.hash.empty() || has_hash(path, file.hash);
}

}  // namespace

Repository::Repository(const std::string& name)
    : url_(concat(endpoint(), '/', name, "/resolve/")), client_(endpoint(), token()) {
  for (const char* sign : {"config.json", "vocab.json", "tokenizer.json"}) {
    if (const std::optional<RemoteFile> file = find(sign)) {
      commit_ = file->commit;
      sign_ = sign;
      return;
    }
  }
  fail(ErrorCode::bad_model, "the server has no such model (HTTP 404); check the name");
}

void Repository::pin(const std::string& commit) {
  commit_ = commit;
  if (commit.empty()) return;
  revision_ = commit;
  // A mirror may serve the main branch alone. `find` then checks that it has not moved.
  if (!find(sign_)) revision_ = "main";
}

std::optional<RemoteFile> Repository::find(const std::string& name) {
  std::optional<RemoteFile> file =
      persist([&] { return describe(name); }, [] { return std::uint64_t{0}; });
  if (file && !commit_.empty() && !file->commit.empty() && file->commit != commit_) {
    fail(ErrorCode::bad_model, "the server no longer has commit ", commit_,
         ", which this download began with; delete its folder and run this again");
  }
  return file;
}

std::optional<RemoteFile> Repository::describe(const std::string& name) {
  RemoteFile file{.name = name, .url = concat(url_, revision_, '/', name)};
  Response response{.redirect = file.url};
  for (int hop = 0; hop < most_redirects && !response.redirect.empty(); ++hop) {
    response = client_.head(response.redirect);
    if (response.status == 404) return {};
    if (response.status >= 400) break;
    if (file.commit.empty()) file.commit = hash_in(response.header("x-repo-commit"));
    if (file.hash.empty()) file.hash = hash_in(response.header("x-linked-etag"));
    if (!file.size) file.size = parse_size(response.header("x-linked-size"));
    // The storage that the hub points to knows no more, and may answer nothing but a GET.
    if (!file.hash.empty() && file.size) return file;
  }
  check_response(response, name);
  // The storage's ETag can look like a hash, but is not the file's.
  if (file.hash.empty() && response.from_home) file.hash = hash_in(response.header("etag"));
  if (!file.size) file.size = parse_size(response.header("content-length"));
  return file;
}

void Repository::fetch(const RemoteFile& file, const fs::path& path) {
  if (file.hash.empty()) {
    say_once(Level::warning, "the server gives no checksums, so only sizes are checked");
    fs::remove(path);
  }
  ProgressBar bar(file.name);
  // What an earlier run left may be the damaged part, so that case gets a second try.
  for (int tries = fs::exists(path) ? 2 : 1; tries > 0; --tries) {
    persist([&] { fetch_rest(file, path, bar); }, [&] { return size_on_disk(path); });
    if (is_intact(file, path)) return;
    fs::remove(path);
  }
  fail(ErrorCode::bad_model, file.name,
       " does not match its checksum or size, and was deleted; run this again");
}

void Repository::fetch_rest(const RemoteFile& file, const fs::path& path, ProgressBar& bar) {
  std::uint64_t size = size_on_disk(path);
  std::optional<OutputFile> output(std::in_place, path, OutputFile::Mode::append);
  if (file.size && size >= *file.size) return;

  bool begun = false;
  const auto receive = [&](const Response& response, std::string_view bytes) {
    if (!std::exchange(begun, true)) {
      check_response(response, file.name);
      // A server that ignores the range sends the whole file.
      if (response.status == 200) {
        output.emplace(path, OutputFile::Mode::replace);
        size = 0;
      }
      const std::string start = lower_case(trimmed(bytes.substr(0, 64)));
      if (size == 0 && (start.starts_with("<!doctype html") || start.starts_with("<html"))) {
        refuse_web_page(file.name);
      }
    }
    size += bytes.size();
    if (file.size && size > *file.size) {
      fail(ErrorCode::bad_model, "the server sent more of ", file.name, " than it announced");
    }
    output->write(bytes);
    if (file.size) {
      bar.show(static_cast<double>(size) / static_cast<double>(*file.size),
               concat(size_text(size), " of ", size_text(*file.size)));
    } else {
      bar.show({}, size_text(size));
    }
  };

  Response response{.redirect = file.url};
  for (int hop = 0; hop < most_redirects && !response.redirect.empty(); ++hop) {
    response = client_.get(response.redirect, size, receive);
  }
  output->sync();
  constexpr int nothing_in_range = 416;
  if (response.status == nothing_in_range) return;
  check_response(response, file.name);
  if (file.size && size < *file.size) throw Outage(file.name + " was cut off");
}

}  // namespace cli::hub
