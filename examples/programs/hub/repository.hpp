// A model's repository on the hub, reached by plain file requests, as mirrors serve them too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/http.hpp"
#include "terminal/console.hpp"

namespace cli::hub {

struct RemoteFile {
  std::string name;
  std::string url;
  std::string commit = {};  ///< This and the next two may be unknown.
  std::string hash = {};
  std::optional<std::uint64_t> size = {};
};

/// True for 40 or 64 lower-case hexadecimal digits.
bool is_hash(std::string_view text);

class Repository {
 public:
  /// Fails unless the repository exists and has one of the `expected` files. With `try_once`, it
  /// also fails at once if the server cannot be reached.
  Repository(const std::string& name, const std::vector<std::string>& expected, bool try_once);

  const std::string& name() const { return name_; }
  /// Where the main branch stood at first. Empty if the server does not say.
  const std::string& commit() const { return commit_; }
  /// Makes `find` look in this commit.
  void pin(const std::string& commit);

  /// Asks the server once for each name.
  std::optional<RemoteFile> find(const std::string& name);

  /// Writes the file to `path`, going on from the bytes that are there. It returns only if the
  /// whole has the right size and hash.
  void fetch(const RemoteFile& file, const std::filesystem::path& path);

 private:
  std::optional<RemoteFile> describe(const std::string& name);
  void fetch_rest(const RemoteFile& file, const std::filesystem::path& path, ProgressBar& bar);

  std::string name_;
  HttpClient client_;
  int attempts_ = 1;  ///< Of a request that makes no progress.
  std::map<std::string, std::optional<RemoteFile>> files_;
  std::string known_file_;  ///< One that exists.
  std::string commit_;
  std::string revision_ = "main";
};

}  // namespace cli::hub
