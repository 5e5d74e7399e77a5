// The library encodes. Decoding is a table, so that a step neither calls it nor allocates.
#include "text/sentencepiece.hpp"

#include <sentencepiece_processor.h>

#include <charconv>
#include <new>
#include <utility>

#include "base/failure.hpp"
#include "text/normalizer.hpp"

namespace gpt2::text {
namespace {

using Processor = sentencepiece::SentencePieceProcessor;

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
  return replace_all(text, space_mark, " ");
}

class PieceCodec final : public SubwordCodec {
 public:
  PieceCodec(std::unique_ptr<Processor> processor, Lexicon tables)
      : SubwordCodec(std::move(tables)),
        processor_(std::move(processor)),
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

  std::string_view next_bytes(Token token, Spacing& spacing) const noexcept override {
    const std::string_view text = bytes(token);
    if (!spacing.at_start || text.empty()) return text;
    if (token < pieces_ && processor_->IsControl(token)) return text;
    const bool drop = drops_first_space_ && begins_word(token);
    spacing.at_start = drop && drops_all_first_spaces_ && text.size() == 1;
    return text.substr(drop ? 1 : 0);
  }

 private:
  void encode_plain(std::string_view text, bool /*starts_text*/,
                    std::vector<Token>& tokens) const override {
    std::vector<int> ids;
    if (const auto status = processor_->Encode(text, &ids); !status.ok()) {
      fail(ErrorCode::invalid_input, "SentencePiece cannot encode this text: {}", status.message());
    }
    tokens.insert(tokens.end(), ids.begin(), ids.end());
  }

  bool begins_word(Token token) const noexcept {
    return token < pieces_ && processor_->IdToPiece(token).starts_with(space_mark);
  }

  std::unique_ptr<Processor> processor_;
  int pieces_;
  bool drops_first_space_ = false;
  bool drops_all_first_spaces_ = false;
};

}  // namespace

std::unique_ptr<Codec> make_sentencepiece(std::string model, std::string_view file,
                                          Lexicon&& lexicon, const PieceCompleter& complete) {
  std::unique_ptr<Processor> processor = load_processor(model, file);
  std::string().swap(model);
  if (complete) {
    for (int id = 0; id < processor->GetPieceSize(); ++id) {
      lexicon.vocabulary.add_text(text_of(*processor, id), id, file);
      if (is_marker(*processor, id)) lexicon.added.mention(processor->IdToPiece(id), {}, file);
    }
    const auto find_piece = [&](std::string_view text) -> std::optional<Token> {
      const int id = processor->PieceToId(text);
      if (processor->IdToPiece(id) != text) return std::nullopt;
      return id;
    };
    const int end = processor->eos_id();
    complete(lexicon, find_piece, end >= 0 ? processor->IdToPiece(end) : std::string());
  }
  if (lexicon.vocabulary.size() < processor->GetPieceSize()) {
    fail(ErrorCode::bad_model, "{} has more pieces than the tokenizer has tokens", file);
  }
  return std::make_unique<PieceCodec>(std::move(processor), std::move(lexicon));
}

}  // namespace gpt2::text
