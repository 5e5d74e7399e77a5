// Which files of a repository make up its model, and whether a copy on the disk has them all.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cli {

/// The parts of a model that a program needs.
struct Parts {
  bool weights = false;
  bool vocabulary = false;
};

namespace hub {

using FileNames = std::vector<std::string>;

/// A repository, on the hub or on the disk. Mirrors cannot list one, so files are asked for by
/// name.
struct Contents {
  std::function<bool(const std::string& name)> has;
  std::function<std::string(const std::string& name)> read;
};

/// Every repository with a model or a tokenizer has at least one of these.
FileNames known_files();

/// For "weights" and "vocabulary", the files that the library would read in a copy of the whole
/// repository.
using Manifest = std::map<std::string, FileNames>;

/// Lists the needed parts. Fails if the repository lacks one, or holds another kind of model.
Manifest list_files(const Contents& repository, Parts needed);

/// The file in a download's folder that marks it as ours. It is also the download's lock.
struct DownloadRecord {
  static constexpr const char* file_name = ".download";

  static bool exists_in(const std::filesystem::path& folder);
  static DownloadRecord read(const std::filesystem::path& folder);
  void write(const std::filesystem::path& folder) const;

  /// Those of `needed` that are not recorded, or of which a file has since been deleted.
  Parts missing_in(const std::filesystem::path& folder, Parts needed) const;

  std::string commit = {};  ///< That of all the files. Empty if the server did not say.
  Manifest finished = {};   ///< Version 0.1 recorded none, and fetched fewer files.
};

/// A copy that can be opened.
struct LocalCopy {
  std::filesystem::path folder;
  bool certain = false;  ///< False if only the hub can tell whether it lacks a file.
};

std::optional<LocalCopy> find_download(const std::filesystem::path& folder, Parts needed);

/// Looks at the main branch in one repository's folder of Hugging Face's cache.
std::optional<LocalCopy> find_snapshot(const std::filesystem::path& cached_repository,
                                       Parts needed);

}  // namespace hub
}  // namespace cli
