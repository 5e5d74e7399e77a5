#include "hub/download.hpp"

#include <fstream>
#include <vector>

#include "files/output_file.hpp"
#include "hub/checksum.hpp"
#include "hub/file_lock.hpp"
#include "hub/repository.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli::hub {
namespace {

namespace fs = std::filesystem;

std::vector<RemoteFile> list_files(Repository& remote, Parts parts) {
  std::vector<RemoteFile> files;
  const auto add = [&](const char* name) {
    const std::optional<RemoteFile> file = remote.find(name);
    if (file) files.push_back(*file);
    return file.has_value();
  };
  if (parts.vocabulary) {
    add("tokenizer_config.json");
    add("added_tokens.json");
    if (!(add("merges.txt") && add("vocab.json")) && !add("tokenizer.json")) {
      fail(ErrorCode::bad_model,
           "it has neither vocab.json and merges.txt nor tokenizer.json; give a folder that has "
           "them as --tokenizer");
    }
  }
  if (parts.weights) {
    const auto lacks = [](const char* name) {
      fail(ErrorCode::bad_model, "it has no ", name, "; choose a model that has");
    };
    if (!add("config.json")) lacks("config.json");
    if (!add("model.safetensors") && !add("pytorch_model.bin")) {
      lacks("model.safetensors or pytorch_model.bin");
    }
  }
  return files;
}

}  // namespace

void download(const std::string& repository, const fs::path& folder, Parts needed) {
  // Before anything is created, so that a misspelt name leaves no folder behind.
  Repository remote(repository);

  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    fail(ErrorCode::bad_model, "cannot create ", folder.string(), ": ", error.message(),
         "; choose another --models-dir");
  }
  const FileLock lock(folder / record_name);

  std::string commit;
  std::ifstream(folder / record_name) >> commit;
  const bool pinned = is_hash(commit);
  remote.pin(pinned ? commit : remote.commit());

  std::vector<RemoteFile> files = list_files(remote, missing_parts(folder, needed));
  std::erase_if(files, [&](const RemoteFile& file) { return fs::exists(folder / file.name); });
  if (files.empty()) return;

  if (!pinned) {
    OutputFile record(folder / record_name, OutputFile::Mode::replace);
    record.write(remote.commit() + '\n');
    record.sync();
  }
  std::uint64_t bytes = 0;
  for (const RemoteFile& file : files) bytes += file.size.value_or(0);
  say(Level::info,
      concat("downloading ", repository, " (", size_text(bytes), ") into ", folder.string()));

  for (const RemoteFile& file : files) {
    const fs::path draft = folder / (file.name + ".part");
    remote.fetch(file, draft);
    fs::rename(draft, folder / file.name);
  }
}

}  // namespace cli::hub
