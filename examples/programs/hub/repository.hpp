// A model's repository on the hub, reached by plain file requests, as mirrors serve them too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "hub/http.hpp"
#include "terminal/console.hpp"

namespace cli::hub {

struct RemoteFile {
  std::string name;
  std::string url;
  std::string commit = {};  ///< Each of these three may be unknown.
  std::string hash = {};
  std::optional<std::uint64_t> size = {};
};

class Repository {
 public:
  /// Asks HF_ENDPOINT, with HF_TOKEN, whether the repository exists.
  explicit Repository(const std::string& name);

  /// Where the main branch stood at first. Empty if the server does not say.
  const std::string& commit() const { return commit_; }
  /// Makes `find` look in this commit.
  void pin(const std::string& commit);

  std::optional<RemoteFile> find(const std::string& name);

  /// Writes the file to `path`, going on from the bytes that are there. It returns only if the
  /// whole has the right size and hash.
  void fetch(const RemoteFile& file, const std::filesystem::path& path);

 private:
  std::optional<RemoteFile> describe(const std::string& name);
  void fetch_rest(const RemoteFile& file, const std::filesystem::path& path, ProgressBar& bar);

  std::string url_;
  HttpClient client_;
  std::string sign_;  ///< A file that is known to exist.
  std::string commit_;
  std::string revision_ = "main";
};

}  // namespace cli::hub
