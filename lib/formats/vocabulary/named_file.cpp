// A tokenizer's file that the user names, under any name.
#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/files/cursor.hpp"
#include "formats/files/files.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "formats/weights/choose.hpp"
#include "formats/weights/readers.hpp"

namespace gpt2::formats {
namespace {

/// Each vocabulary's file, with the other one that it needs.
constexpr auto vocabulary_names = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"tokenizer.json", "spiece.model"},
     {"spiece.model", ""},
     {"vocab.txt", ""},
     {"meta.pkl", ""},
     {"vocab.json", "merges.txt"},
     {"merges.txt", "vocab.json"},
     {"encoder.json", "vocab.bpe"},
     {"vocab.bpe", "encoder.json"}});

class NamedTokenizer final : public Folder {
 public:
  NamedTokenizer(const Location& location, std::string_view usual, std::string_view partner)
      : folder_(location.folder) {
    const std::string& file = location.file;
    real_names_.emplace(usual, file);
    // Tools put one prefix before both names, as in aitextgen-vocab.json and aitextgen-merges.txt.
    const std::string prefix =
        file.substr(0, file.ends_with(usual) ? file.size() - usual.size() : 0);
    if (!partner.empty() && (file == usual || partner != "spiece.model")) {
      real_names_.emplace(partner, prefix + std::string(partner));
    }
    // The small files in the folder belong to the vocabulary with the usual name, if there is one.
    hides_settings_ = file != usual && has_vocabulary(*folder_);
  }

  const std::string& name() const override { return folder_->name(); }

  std::unique_ptr<Source> find(std::string_view file) const override {
    if (const auto real = real_names_.find(file); real != real_names_.end()) {
      return folder_->find(real->second);
    }
    const bool is_setting = file == "tokenizer_config.json" || file == "special_tokens_map.json" ||
                            file == "added_tokens.json" || file == "config.json";
    return is_setting && !hides_settings_ ? folder_->find(file) : nullptr;
  }

 private:
  std::shared_ptr<const Folder> folder_;
  std::map<std::string_view, std::string> real_names_;
  bool hides_settings_;
};

/// The usual name of such a file, going by what it holds. Empty if it is no tokenizer's.
std::string_view usual_name_by_content(const Location& location) {
  const auto source = without_charsmap(location.folder->find(location.file));
  const Source& file = *source;
  const std::string start = Cursor(file).text(std::min<std::uint64_t>(file.size(), 8 << 10));
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first != std::string::npos && start[first] == '{') {
    bool has_model = false;
    bool only_ids = true;
    json::walk(file, [&](json::Path path, const json::Value& value) {
      has_model =
          has_model || (path.size() > 2 && path[0].key == "model" && path[1].key == "vocab");
      only_ids = only_ids && path.size() == 1 && std::holds_alternative<std::int64_t>(value);
    });
    return has_model ? "tokenizer.json" : only_ids ? "vocab.json" : "";
  }
  if (start.starts_with("#version")) return "merges.txt";
  if (file.name().ends_with(".model")) return "spiece.model";
  return start.find("[UNK]") != std::string::npos ? "vocab.txt" : "";
}

}  // namespace

std::shared_ptr<const Folder> with_named_tokenizer(const Location& location) {
  const std::string& name = location.file;
  const auto file = name.empty() ? nullptr : location.folder->find(name);
  if (!file) return nullptr;  // The start of a TensorFlow checkpoint's names is no file.

  const auto view = [&](const auto& is_meant) -> std::shared_ptr<const Folder> {
    for (const auto& [usual, partner] : vocabulary_names) {
      if (is_meant(usual)) return std::make_shared<NamedTokenizer>(location, usual, partner);
    }
    return nullptr;
  };
  if (auto folder = view([&](std::string_view usual) { return name.ends_with(usual); }))
    return folder;
  const bool is_weights = format_of(*file) != Format::unknown || name.ends_with(".index") ||
                          name.ends_with(".index.json") || name.find(".data-") != std::string::npos;
  if (is_weights || is_companion(name)) return nullptr;

  refuse_impostor(*file);
  const std::string_view found = usual_name_by_content(location);
  if (auto folder = view([&](std::string_view usual) { return usual == found; })) return folder;
  fail(ErrorCode::bad_model,
       "{} is neither a tokenizer's file nor a model's; name a tokenizer.json, a vocab.json, a "
       "vocab.txt or a spiece.model, or the folder that holds one",
       file->name());
}

}  // namespace gpt2::formats
