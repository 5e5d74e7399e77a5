// The library encodes. Decoding is a table, so that a step neither calls it nor allocates.
#include "text/sentencepiece.hpp"

#include <sentencepiece_processor.h>
#include <utf8proc.h>

#include <array>
#include <charconv>
#include <new>
#include <utility>

#include "base/failure.hpp"
#include "text/utf8.hpp"

namespace gpt2::text {
namespace {

using Processor = sentencepiece::SentencePieceProcessor;

constexpr std::string_view space_mark = "\xE2\x96\x81";  // U+2581

/// As transformers does it: Python's `lower`, a character at a time.
std::string lower_case(std::string_view text) {
  constexpr char32_t dotted_capital_i = 0x130;
  std::string lower;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.state != Character::State::whole) {
      lower += text.substr(0, next.size);
    } else if (next.code == dotted_capital_i) {
      lower += "i\xCC\x87";  // The one letter that becomes two characters.
    } else {
      std::array<utf8proc_uint8_t, 4> bytes{};
      const auto code = utf8proc_tolower(static_cast<utf8proc_int32_t>(next.code));
      lower.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
    }
    text.remove_prefix(next.size);
  }
  return lower;
}

std::unique_ptr<Processor> load_processor(std::string_view bytes, std::string_view file) {
  auto processor = std::make_unique<Processor>();
  const auto status = [&] {
    try {
      return processor->LoadFromSerializedProto(bytes);
    } catch (const std::exception& exception) {
      // The library's trie throws its own type in place of this one.
      if (std::string_view(exception.what()).ends_with("std::bad_alloc")) throw std::bad_alloc();
      throw;
    }
  }();
  if (!status.ok()) {
    fail(ErrorCode::bad_model, "{} is damaged: SentencePiece says '{}'; download or copy it again",
         file, status.message());
  }
  return processor;
}

bool is_marker(const Processor& processor, int id) {
  return processor.IsControl(id) || processor.IsUnknown(id);
}

/// A marker such as `</s>` stands for its own name, as GPT-2's `<|endoftext|>` does.
std::string text_of(const Processor& processor, int id) {
  std::string text = processor.IdToPiece(id);
  if (processor.IsByte(id)) {
    unsigned byte = 0;
    std::from_chars(text.data() + std::string_view("<0x").size(), text.data() + text.size(), byte,
                    16);
    return {static_cast<char>(byte)};
  }
  for (std::size_t at = 0; (at = text.find(space_mark, at)) != std::string::npos;) {
    text.replace(at, space_mark.size(), 1, ' ');
  }
  return text;
}

class PieceCodec final : public Codec {
 public:
  PieceCodec(std::unique_ptr<Processor> processor, Lexicon lexicon)
      : processor_(std::move(processor)),
        lexicon_(std::move(lexicon)),
        pieces_(processor_->GetPieceSize()) {
    // The library does not tell its settings, but its decoder shows them.
    for (int id = 0; id < pieces_; ++id) {
      if (!begins_word(id) || bytes(id).size() == 1) continue;
      drops_first_space_ = processor_->DecodeIds({id}) != bytes(id);
      const int space = processor_->PieceToId(space_mark);
      drops_all_first_spaces_ = processor_->DecodeIds({space, id}) == processor_->DecodeIds({id});
      break;
    }
  }

  void encode(std::string_view text, EncodeOptions options,
              std::vector<Token>& tokens) const override {
    std::vector<int> ids;
    const auto encode_plain = [&](std::string_view plain) {
      if (const auto status = processor_->Encode(plain, &ids); !status.ok()) {
        fail(ErrorCode::invalid_input, "SentencePiece cannot encode this text: {}",
             status.message());
      }
      tokens.insert(tokens.end(), ids.begin(), ids.end());
    };
    lexicon_.added.encode(text, options, tokens, encode_plain,
                          lexicon_.lower_case ? lower_case : nullptr);
  }

  std::string_view bytes(Token token) const noexcept override {
    return lexicon_.vocabulary.bytes(token);
  }

  std::string_view next_bytes(Token token, Spacing& spacing) const noexcept override {
    const std::string_view text = bytes(token);
    if (!spacing.at_start || text.empty()) return text;
    if (token < pieces_ && processor_->IsControl(token)) return text;
    const bool drop = drops_first_space_ && begins_word(token);
    spacing.at_start = drop && drops_all_first_spaces_ && text.size() == 1;
    return text.substr(drop ? 1 : 0);
  }

  int size() const noexcept override { return lexicon_.vocabulary.size(); }

  std::optional<Token> end_of_text() const noexcept override {
    return lexicon_.added.find(lexicon_.end_of_text);
  }

 private:
  bool begins_word(Token token) const noexcept {
    return token < pieces_ && processor_->IdToPiece(token).starts_with(space_mark);
  }

  std::unique_ptr<Processor> processor_;
  Lexicon lexicon_;
  int pieces_;
  bool drops_first_space_ = false;
  bool drops_all_first_spaces_ = false;
};

}  // namespace

std::unique_ptr<Codec> load_sentencepiece(std::string model, std::string_view file,
                                          Lexicon&& lexicon,
                                          const std::function<void(Lexicon&)>& read_settings) {
  std::unique_ptr<Processor> processor = load_processor(std::exchange(model, {}), file);
  for (int id = 0; id < processor->GetPieceSize(); ++id) {
    lexicon.vocabulary.add_text(text_of(*processor, id), id, file);
    if (is_marker(*processor, id)) lexicon.added.mention(processor->IdToPiece(id), {}, file);
  }
  if (processor->eos_id() >= 0) lexicon.end_of_text = processor->IdToPiece(processor->eos_id());

  read_settings(lexicon);
  lexicon.added.settle(lexicon.vocabulary, file.substr(0, file.rfind('/')),
                       [&](std::string_view text) -> std::optional<Token> {
                         const int id = processor->PieceToId(text);
                         if (processor->IdToPiece(id) != text) return std::nullopt;
                         return id;
                       });
  return std::make_unique<PieceCodec>(std::move(processor), std::move(lexicon));
}

}  // namespace gpt2::text
