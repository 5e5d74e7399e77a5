// The part of XGrammar that turns rules into token masks, as one unit, which compiles in a fraction
// of the time of the whole. It is C++17, and is kept out of the linters.
#include "grammar/allowance.hpp"

void gpt2::grammar::run_out_of_steps() { throw OutOfSteps(); }

#include "compiled_grammar.cc"
#include "earley_parser.cc"
#include "fsm.cc"
#include "fsm_builder.cc"
#include "grammar.cc"
#include "grammar_builder.cc"
#include "grammar_compiler.cc"
#include "grammar_functor.cc"
#include "grammar_matcher.cc"
#include "suffix_automata.cc"
#include "support/recursion_guard.cc"
#include "tokenizer_info.cc"

namespace xgrammar {

void LogFatalImpl(const std::string&, int, const std::string& message) {
  throw std::runtime_error("XGrammar failed: " + message);
}
void LogMessageImpl(const std::string&, int, int, const std::string&) {}

// The files above name XGrammar's own readers and printers, which we neither call nor compile.
[[noreturn]] static void left_out() { throw std::logic_error("this part of XGrammar is left out"); }

Grammar ParseEBNF(const std::string&, const std::string&) { left_out(); }
std::string RegexToEBNF(const std::string&, bool) { left_out(); }
Grammar JSONSchemaToGrammar(const std::string&, bool, std::optional<int>,
                            std::optional<std::pair<std::string, std::string>>, bool,
                            std::optional<int>, bool, JSONFormat, std::vector<std::string>) {
  left_out();
}
Grammar LarkToGrammar(const std::string&, const std::optional<TokenizerInfo>&,
                      const std::vector<NamedGrammar>&) {
  left_out();
}
Result<Grammar, StructuralTagError> StructuralTagToGrammar(const std::string&,
                                                           const std::optional<TokenizerInfo>&) {
  left_out();
}
std::string GrammarPrinter::ToString() { left_out(); }
std::string PrintTokenByIds(const std::vector<int32_t>&, const TokenizerInfo&, int) { left_out(); }

}  // namespace xgrammar
