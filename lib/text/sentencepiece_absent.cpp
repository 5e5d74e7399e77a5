// Stands in for sentencepiece.cpp in a build without the library.
#include "base/failure.hpp"
#include "text/sentencepiece.hpp"

namespace gpt2::text {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one takes the bytes over.
std::unique_ptr<Codec> make_sentencepiece(std::string /*model*/, std::string_view file,
                                          Lexicon&& /*lexicon*/,
                                          const PieceCompleter& /*complete*/) {
  fail(ErrorCode::bad_model,
       "{} is a SentencePiece vocabulary, and this build of libgpt2 has no SentencePiece; install "
       "it (libsentencepiece-dev on Debian) and build again, with -DGPT2_SHARED_SENTENCEPIECE=ON "
       "for the shared library",
       file);
}

}  // namespace gpt2::text
