#include "hub/model_files.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "files/output_file.hpp"
#include "system/disk.hpp"
#include "terminal/failure.hpp"

namespace cli::hub {
namespace {

namespace fs = std::filesystem;
using Document = nlohmann::json;

/// Both parts read these, since they also settle the start and end tokens.
constexpr std::array model_settings = {"config.json", "adapter_config.json",
                                       "generation_config.json"};
constexpr std::array tokenizer_files = {"tokenizer.json",    "vocab.json",
                                        "merges.txt",        "vocab.txt",
                                        "spiece.model",      "tokenizer.model",
                                        "encoder.json",      "vocab.bpe",
                                        "meta.pkl",          "tokenizer_config.json",
                                        "added_tokens.json", "special_tokens_map.json"};
/// Of each of these two lists, only the first file that exists is read.
constexpr std::array weight_files = {"model.safetensors", "model.safetensors.index.json",
                                     "pytorch_model.bin", "pytorch_model.bin.index.json",
                                     "ckpt.pt"};
constexpr std::array adapter_files = {"adapter_model.safetensors", "adapter_model.bin"};

/// Empty if the text is no JSON object, or lacks the key. The library reports a damaged file.
Document member_of(const std::string& text, const char* key) {
  Document document = Document::parse(text, nullptr, /*allow_exceptions=*/false);
  return document.contains(key) ? std::move(document[key]) : Document();
}

std::string string_in(const Document& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

template <class Names>
void add_existing(const Contents& repository, const Names& names, FileNames& files) {
  std::copy_if(names.begin(), names.end(), std::back_inserter(files), repository.has);
}

template <class Names>
std::string first_existing(const Contents& repository, const Names& names) {
  const auto found = std::find_if(names.begin(), names.end(), repository.has);
  return found == names.end() ? "" : *found;
}

bool has_vocabulary(const Contents& repository) {
  const auto& has = repository.has;
  return has("tokenizer.json") || (has("vocab.json") && has("merges.txt")) || has("vocab.txt") ||
         has("spiece.model") || has("tokenizer.model") || has("meta.pkl") ||
         (has("encoder.json") && has("vocab.bpe"));
}

/// Checks a name that another file gives. It must not lead out of the folder, nor to our own files.
void check_reference(const Contents& repository, const std::string& from, const std::string& name) {
  const auto is_special = [](unsigned char letter) {
    return letter < ' ' || letter == '/' || letter == '\\' || letter == ':';
  };
  if (name.empty() || name.starts_with('.') || name.ends_with(".part") ||
      std::any_of(name.begin(), name.end(), is_special)) {
    fail(ErrorCode::bad_model, "its {} names '{}', which is not a file beside it", from, name);
  }
  if (!repository.has(name))
    fail(ErrorCode::bad_model, "its {} names {}, which it lacks", from, name);
}

void add_shards(const Contents& repository, const std::string& index, FileNames& files) {
  const Document map = member_of(repository.read(index), "weight_map");
  if (!map.is_object()) fail(ErrorCode::bad_model, "its {} has no weight_map", index);
  std::set<std::string> shards;
  for (const Document& shard : map) shards.insert(string_in(shard));
  for (const std::string& shard : shards) {
    check_reference(repository, index, shard);
    files.push_back(shard);
  }
}

FileNames list_weights(const Contents& repository) {
  const std::string config = repository.has("config.json") ? repository.read("config.json") : "";
  // The library would refuse it too, but only after a download that may be huge.
  if (const std::string type = string_in(member_of(config, "model_type"));
      !type.empty() && type != "gpt2") {
    fail(ErrorCode::bad_model, "its config.json has model_type '{}'; choose a GPT-2 model", type);
  }
  std::string weights = string_in(member_of(config, "transformers_weights"));
  if (weights.empty()) {
    weights = first_existing(repository, weight_files);
  } else {
    check_reference(repository, "config.json", weights);
  }
  const std::string adapter = first_existing(repository, adapter_files);
  if (adapter.empty() && repository.has("adapter_config.json")) {
    fail(ErrorCode::bad_model, "it has adapter_config.json, but no adapter_model.safetensors");
  }
  if (weights.empty() && adapter.empty()) {
    fail(ErrorCode::bad_model,
         "it has no model.safetensors or pytorch_model.bin, whole or in shards, and no adapter; "
         "choose a model that has");
  }

  FileNames files;
  add_existing(repository, model_settings, files);
  if (!adapter.empty()) files.push_back(adapter);
  if (!weights.empty()) files.push_back(weights);
  if (weights.ends_with(".index.json")) add_shards(repository, weights, files);
  return files;
}

/// False for a dangling link.
bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool has_all(const fs::path& folder, const FileNames& files) {
  return std::all_of(files.begin(), files.end(),
                     [&](const std::string& name) { return is_file(folder / path_of(name)); });
}

Contents contents_of(const fs::path& folder) {
  return {.has = [folder](const std::string& name) { return is_file(folder / path_of(name)); },
          .read = [folder](const std::string& name) { return bytes_of(folder / path_of(name)); }};
}

/// Whether the folder has every file of the needed parts.
bool holds(const fs::path& folder, const Contents& repository, Parts needed) {
  try {
    const Manifest manifest = list_files(repository, needed);
    return std::all_of(manifest.begin(), manifest.end(),
                       [&](const auto& part) { return has_all(folder, part.second); });
  } catch (const Failure&) {
    return false;
  }
}

/// Used where the repository's list of files is unknown. A copy with no config or no vocabulary is
/// then probably incomplete.
bool looks_whole(const Contents& copy, Parts needed) {
  const bool configured =
      copy.has("config.json") || copy.has("adapter_config.json") || copy.has("ckpt.pt");
  return (configured || !needed.weights) && (has_vocabulary(copy) || !needed.vocabulary);
}

}  // namespace

FileNames known_files() {
  FileNames names(model_settings.begin(), model_settings.end());
  names.insert(names.end(), tokenizer_files.begin(), tokenizer_files.end());
  names.insert(names.end(), weight_files.begin(), weight_files.end());
  return names;
}

Manifest list_files(const Contents& repository, Parts needed) {
  Manifest manifest;
  if (needed.weights) manifest["weights"] = list_weights(repository);
  if (!needed.vocabulary) return manifest;

  FileNames& files = manifest["vocabulary"];
  // Without a vocabulary, the weights decide which other one fits.
  if (has_vocabulary(repository)) {
    add_existing(repository, model_settings, files);
  } else {
    files = list_weights(repository);
  }
  add_existing(repository, tokenizer_files, files);
  return manifest;
}

bool DownloadRecord::exists_in(const fs::path& folder) { return is_file(folder / file_name); }

// The commit is on the first line, and the manifest is JSON on the second.
DownloadRecord DownloadRecord::read(const fs::path& folder) {
  DownloadRecord record;
  std::ifstream file(folder / file_name);
  std::getline(file, record.commit);
  record.commit = std::string(trimmed(record.commit));
  try {
    record.finished = Document::parse(file).get<Manifest>();
  } catch (const Document::exception&) {
    record.finished = {};
  }
  return record;
}

void DownloadRecord::write(const fs::path& folder) const {
  // In place, because other processes wait for a lock on this very file.
  OutputFile file(folder / file_name, OutputFile::Mode::replace);
  file.write(fmt::format("{}\n{}\n", commit, Document(finished).dump()));
  file.sync();
}

Parts DownloadRecord::missing_in(const fs::path& folder, Parts needed) const {
  const auto lacks = [&](const char* part) {
    return !finished.contains(part) || !has_all(folder, finished.at(part));
  };
  return {.weights = needed.weights && lacks("weights"),
          .vocabulary = needed.vocabulary && lacks("vocabulary")};
}

std::optional<LocalCopy> find_download(const fs::path& folder, Parts needed) {
  if (!DownloadRecord::exists_in(folder)) return {};
  const DownloadRecord record = DownloadRecord::read(folder);
  const Parts missing = record.missing_in(folder, needed);
  if (!missing.weights && !missing.vocabulary) return LocalCopy{folder, true};

  const bool lost_a_file = (missing.weights && record.finished.contains("weights")) ||
                           (missing.vocabulary && record.finished.contains("vocabulary"));
  const Contents copy = contents_of(folder);
  if (lost_a_file || !looks_whole(copy, missing) || !holds(folder, copy, missing)) return {};
  return LocalCopy{folder, false};
}

std::optional<LocalCopy> find_snapshot(const fs::path& cached_repository, Parts needed) {
  std::string commit;
  std::ifstream(cached_repository / "refs" / "main") >> commit;
  if (commit.empty()) return {};
  const fs::path snapshot = cached_repository / "snapshots" / commit;
  Contents contents = contents_of(snapshot);

  // A snapshot has only the files that were asked for. Newer tools also keep a list of them all.
  const Document tree =
      member_of(bytes_of(cached_repository / "trees" / (commit + ".json")), "files");
  if (tree.is_object()) contents.has = [&](const std::string& name) { return tree.contains(name); };
  if (!holds(snapshot, contents, needed)) return {};
  if (tree.is_object() || looks_whole(contents, needed)) return LocalCopy{snapshot, true};

  if (!looks_whole(contents, {.weights = true})) return {};
  // Only the vocabulary is absent. The tools leave a mark for each file that the hub did not have.
  if (has_all(cached_repository / ".no_exist" / commit, {"tokenizer.json", "vocab.json"})) {
    return LocalCopy{snapshot, true};
  }
  // Most adapters use their base's.
  if (contents.has("adapter_config.json")) return LocalCopy{snapshot, false};
  return {};
}

}  // namespace cli::hub
