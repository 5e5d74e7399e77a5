#include "generate/grammars.hpp"

#include <algorithm>

#include "files/text_file.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

#ifdef GPT2_WITH_GRAMMAR
#include "gpt2/grammar.hpp"
#endif

namespace cli {

using GrammarKind = GrammarSource::Kind;

void add_grammar_flags(CommandLine& command_line, std::optional<GrammarSource>& source) {
  const auto from_file = [&source](GrammarKind kind, const char* flag) {
    return [&source, kind, flag](const std::string& path) {
      if (path == "-") fail(ErrorCode::invalid_input, "must name a file");
      source = {kind, read_text(path), fmt::format("{} {}", flag, path)};
    };
  };
  command_line.add("regex", "PATTERN", "The whole text matches this",
                   [&source](const std::string& pattern) {
                     source = {GrammarKind::regex, pattern, "--regex"};
                   });
  command_line.add("json-schema", "FILE", "The text is JSON that is valid for this schema",
                   from_file(GrammarKind::json_schema, "--json-schema"));
  command_line.add("grammar", "FILE", "The text fits this GBNF grammar",
                   from_file(GrammarKind::gbnf, "--grammar"));
  command_line.exclusive({"regex", "json-schema", "grammar"});
}

const std::vector<std::string>& grammar_keys() {
  // In the order of `GrammarKind`.
  static const std::vector<std::string> keys = {"regex", "json_schema", "grammar"};
  return keys;
}

std::optional<GrammarSource> grammar_in(const BatchLine& line) {
  std::optional<GrammarSource> source;
  for (const GrammarKind kind : {GrammarKind::regex, GrammarKind::json_schema, GrammarKind::gbnf}) {
    const std::string& key = grammar_keys()[static_cast<std::size_t>(kind)];
    if (!line.has(key)) continue;
    if (source)
      fail(ErrorCode::invalid_input, R"(give only one of {} and "{}")", source->name, key);
    source = {kind, line.fields.at(key), '"' + key + '"'};
    if (kind != GrammarKind::json_schema) {
      line.read({{key, &source->text}});
    } else if (source->text.starts_with('"')) {
      fail(ErrorCode::invalid_input, R"("json_schema" must be the schema itself, not a string)");
    }
  }
  return source;
}

std::shared_ptr<const gpt2::Constraint> GrammarCache::compile(const GrammarSource& source) {
  constexpr std::size_t most_bytes = std::size_t{32} << 20U;
  constexpr std::size_t most_grammars = 256;

  const auto known = std::find_if(recent_.begin(), recent_.end(),
                                  [&](const Compiled& each) { return each.source == source; });
  if (known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
  } else {
    Compiled& compiled = recent_.emplace_front(compile_anew(source));
    compiled.bytes += source.text.size();
    held_bytes_ += compiled.bytes;
    compiled_bytes_ += compiled.bytes;
    while (recent_.size() > 1 && (held_bytes_ > most_bytes || recent_.size() > most_grammars)) {
      held_bytes_ -= recent_.back().bytes;
      recent_.pop_back();
    }
  }
  const Compiled& compiled = recent_.front();
  if (!compiled.constraint)
    fail(compiled.error.code, "{}: {}", source.name, compiled.error.message);
  return compiled.constraint;
}

#ifdef GPT2_WITH_GRAMMAR

GrammarCache::Compiled GrammarCache::compile_anew(const GrammarSource& source) {
  using gpt2::grammar::Vocabulary;
  if (!vocabulary_)
    vocabulary_ = std::make_shared<Vocabulary>(take(Vocabulary::prepare(tokenizer_)));
  const auto& vocabulary = *static_cast<const Vocabulary*>(vocabulary_.get());

  const gpt2::grammar::Compiled grammar =
      source.kind == GrammarKind::regex  ? gpt2::grammar::from_regex(vocabulary, source.text)
      : source.kind == GrammarKind::gbnf ? gpt2::grammar::from_gbnf(vocabulary, source.text)
                                         : gpt2::grammar::from_json_schema(vocabulary, source.text);
  if (!grammar) return {.source = source, .error = grammar.error()};
  const std::size_t bytes = (*grammar)->memory_bytes();
  say(Level::debug, "compiled {}, which takes {}", source.name, size_text(bytes));
  return {.source = source, .constraint = *grammar, .bytes = bytes};
}

#else

GrammarCache::Compiled GrammarCache::compile_anew(const GrammarSource& source) {
  return {.source = source,
          .error = {ErrorCode::invalid_input,
                    "this program was built without grammars; build it again with "
                    "-DGPT2_GRAMMAR=ON"}};
}

#endif

}  // namespace cli
