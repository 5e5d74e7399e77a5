#include "hub/repository.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "files/input.hpp"
#include "files/output_file.hpp"
#include "hub/settings.hpp"
#include "system/disk.hpp"
#include "system/process.hpp"

namespace cli::hub {
namespace {

namespace fs = std::filesystem;

constexpr int most_redirects = 10;
constexpr int usual_attempts = 3;
constexpr std::size_t sha1_digits = 40;
constexpr std::size_t sha256_digits = 64;

std::optional<std::uint64_t> parse_size(std::string_view text) {
  std::uint64_t size = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), size).ec != std::errc()) return {};
  return size;
}

/// Empty unless the header holds a hash. A mirror's ETag may be anything.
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
  fail(ErrorCode::bad_model,
       "the server sent a web page in place of {}; sign in to this network, or check HF_ENDPOINT",
       name);
}

std::string advice_on_access() {
  if (implicit_token_is_disabled()) return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN";
  const AccessToken token = access_token();
  if (token.secret.empty()) return "set HF_TOKEN or run `hf auth login`";
  return fmt::format("that the token in {} has access to it", token.origin);
}

void check_response(const Response& response, const std::string& name) {
  if (!response.redirect.empty()) fail(ErrorCode::bad_model, "{} is redirected without end", name);
  const std::string answer =
      fmt::format("the server answered HTTP {} for {}", response.status, name);
  if (response.status == 408 || response.status == 429 || response.status >= 500) {
    throw Outage(answer, response.retry_after);
  }
  // The hub does not tell a stranger whether a repository is private or does not exist.
  if (response.status == 401 || response.status == 403) {
    fail(ErrorCode::bad_model, "{}; check the name, and for a private or gated model {}", answer,
         advice_on_access());
  }
  if (response.status != 200 && response.status != 206) fail(ErrorCode::bad_model, "{}", answer);
  if (lower_case(response.header("content-type")).starts_with("text/html")) refuse_web_page(name);
}

/// Waits as long as a busy server asks, unless it has asked too often or for too long.
void wait_for_turn(const Outage& outage, int earlier_waits) {
  // The hub counts requests over five minutes.
  constexpr std::chrono::minutes longest{6};
  constexpr int most_waits = 5;
  const std::chrono::seconds wait = *outage.retry_after;
  if (wait > longest || earlier_waits == most_waits) {
    fail(outage.code(), "{}; run this again in {} s{}", outage.what(), wait.count(),
         access_token().secret.empty() ? ", or set HF_TOKEN for a higher limit" : "");
  }
  say(Level::info, "{}; waiting {} s, as it asks", outage.what(), wait.count());
  pause_for(wait);
}

/// Repeats `attempt` after an outage, until `attempts` in a row have not made `progress` grow.
template <class Attempt, class Progress>
auto persist(int attempts, Attempt attempt, Progress progress) {
  std::uint64_t furthest = progress();
  for (int fruitless = 0, waits = 0;;) {
    try {
      return attempt();
    } catch (const Outage& outage) {
      if (outage.retry_after) {
        wait_for_turn(outage, waits++);
        continue;
      }
      fruitless = progress() > furthest ? 0 : fruitless + 1;
      furthest = std::max(furthest, progress());
      if (fruitless == attempts) {
        fail(outage.code(), "{}; check the network and run this again{}", outage.what(),
             progress() > 0 ? ", which resumes the download" : "");
      }
      say(Level::debug, "{}; trying again", outage.what());
      pause_for(std::chrono::milliseconds(200 * fruitless * fruitless));
    }
  }
}

/// The hub names a large file by its SHA-256, and a small one by its SHA-1 as a git blob.
bool has_hash(const fs::path& file, const std::string& hash) {
  const bool git_blob = hash.size() == sha1_digits;
  std::string header = git_blob ? fmt::format("blob {}{}", fs::file_size(file), '\0') : "";
  Input input(file.string());
  const auto next = [&]() -> std::optional<std::string> {
    check_interrupt();
    if (!header.empty()) return std::exchange(header, {});
    if (input.ended()) return {};
    return input.read(std::chrono::milliseconds(100));
  };

  std::string digits;
  for (const unsigned byte : digest(git_blob ? Algorithm::sha1 : Algorithm::sha256, next)) {
    digits += fmt::format("{:02x}", byte);
  }
  return digits == hash;
}

bool is_intact(const RemoteFile& file, const fs::path& path) {
  if (file.size && *file.size != size_on_disk(path)) return false;
  return file.hash.empty() || has_hash(path, file.hash);
}

void show_progress(ProgressBar& bar, std::uint64_t size, std::optional<std::uint64_t> total) {
  if (progress_bars_are_disabled()) return;
  if (!total) return bar.show({}, size_text(size));
  bar.show(static_cast<double>(size) / static_cast<double>(*total),
           fmt::format("{} of {}", size_text(size), size_text(*total)));
}

}  // namespace

bool is_hash(std::string_view text) {
  return (text.size() == sha1_digits || text.size() == sha256_digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Repository::Repository(const std::string& name, const std::vector<std::string>& expected,
                       bool try_once)
    : name_(name),
      client_(endpoint(), access_token().secret),
      attempts_(try_once ? 1 : usual_attempts) {
  for (const std::string& candidate : expected) {
    if (const std::optional<RemoteFile> file = find(candidate)) {
      commit_ = file->commit;
      known_file_ = candidate;
      attempts_ = usual_attempts;
      return;
    }
  }
  fail(ErrorCode::bad_model, "the server has no such model (HTTP 404); check the name");
}

void Repository::pin(const std::string& commit) {
  commit_ = commit;
  if (commit.empty()) return;
  revision_ = commit;
  files_.clear();
  if (find(known_file_)) return;
  // A mirror may serve the main branch alone. `find` then checks that it has not moved.
  revision_ = "main";
  files_.clear();
}

std::optional<RemoteFile> Repository::find(const std::string& name) {
  if (const auto known = files_.find(name); known != files_.end()) return known->second;
  const std::optional<RemoteFile> file = persist(
      attempts_, [&] { return describe(name); }, [] { return std::uint64_t{0}; });
  if (file && !commit_.empty() && !file->commit.empty() && file->commit != commit_) {
    fail(ErrorCode::bad_model,
         "the server no longer has commit {}, which this download began with; delete its folder "
         "and run this again",
         commit_);
  }
  return files_[name] = file;
}

std::optional<RemoteFile> Repository::describe(const std::string& name) {
  RemoteFile file{
      .name = name,
      .url = fmt::format("{}/{}/resolve/{}/{}", endpoint(), name_, revision_, url_escaped(name))};
  Response response{.redirect = file.url};
  for (int hop = 0; hop < most_redirects && !response.redirect.empty(); ++hop) {
    response = client_.head(response.redirect);
    if (response.status == 404) return {};
    if (response.status >= 400) break;
    if (file.commit.empty()) file.commit = hash_in(response.header("x-repo-commit"));
    if (file.hash.empty()) file.hash = hash_in(response.header("x-linked-etag"));
    if (!file.size) file.size = parse_size(response.header("x-linked-size"));
    // That is all we need, and the storage that the hub points to may answer only a GET.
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
    persist(
        attempts_, [&] { fetch_rest(file, path, bar); }, [&] { return size_on_disk(path); });
    if (is_intact(file, path)) return;
    fs::remove(path);
  }
  fail(ErrorCode::bad_model,
       "{} does not match its checksum or size, and was deleted; run this again", file.name);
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
      fail(ErrorCode::bad_model, "the server sent more of {} than it announced", file.name);
    }
    output->write(bytes);
    show_progress(bar, size, file.size);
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
