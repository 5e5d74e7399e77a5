#include "hub/download.hpp"

#include <memory>
#include <set>
#include <system_error>
#include <utility>

#include "hub/repository.hpp"
#include "system/disk.hpp"
#include "system/process.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli::hub {
namespace {

namespace fs = std::filesystem;

/// Creates the folder, and waits until no other process is downloading into it.
std::unique_ptr<Lockable> lock_folder(const fs::path& folder) {
  std::unique_ptr<Lockable> lock;
  try {
    fs::create_directories(folder);
    lock = Lockable::open(folder / DownloadRecord::file_name);
  } catch (const std::system_error& error) {
    fail(ErrorCode::bad_model, "cannot write in {}: {}; choose another --models-dir",
         folder.string(), error.code().message());
  }
  if (lock->try_lock()) return lock;
  say(Level::info, "waiting for another process that is downloading this model");
  while (!lock->try_lock()) pause_for(std::chrono::milliseconds(200));
  return lock;
}

fs::path draft_of(const fs::path& folder, const std::string& name) {
  return folder / path_of(name + ".part");
}

Contents remote_contents(Repository& remote, const fs::path& folder) {
  const auto read = [&remote, folder](const std::string& name) {
    const fs::path draft = draft_of(folder, name);
    remote.fetch(*remote.find(name), draft);
    std::string bytes = bytes_of(draft);
    fs::remove(draft);
    return bytes;
  };
  return {.has = [&remote](const std::string& name) { return remote.find(name).has_value(); },
          .read = read};
}

void fetch_all(Repository& remote, const std::set<std::string>& names, const fs::path& folder) {
  std::uint64_t bytes = 0;
  for (const std::string& name : names) bytes += remote.find(name)->size.value_or(0);
  say(Level::info, "downloading {} ({}) into {}", remote.name(), size_text(bytes), folder.string());
  for (const std::string& name : names) remote.fetch(*remote.find(name), draft_of(folder, name));
  for (const std::string& name : names) fs::rename(draft_of(folder, name), folder / path_of(name));
}

}  // namespace

void download(const std::string& repository, const fs::path& folder, Parts needed, bool optional) {
  // This comes first, so that a misspelt name leaves no folder behind.
  Repository remote(repository, known_files(), optional);
  const std::unique_ptr<Lockable> lock = lock_folder(folder);

  DownloadRecord record = DownloadRecord::read(folder);
  if (!is_hash(record.commit)) record.commit = remote.commit();
  remote.pin(record.commit);

  Manifest manifest =
      list_files(remote_contents(remote, folder), record.missing_in(folder, needed));
  std::set<std::string> names;
  for (const auto& [part, files] : manifest) names.insert(files.begin(), files.end());
  std::erase_if(names, [&](const std::string& name) { return fs::exists(folder / path_of(name)); });

  record.write(folder);  // A download that breaks off resumes from the same commit.
  if (!names.empty()) fetch_all(remote, names, folder);
  manifest.merge(record.finished);
  record.finished = std::move(manifest);
  record.write(folder);
}

}  // namespace cli::hub
