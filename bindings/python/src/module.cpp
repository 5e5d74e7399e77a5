// libgpt2._core: the part of the package that calls the library. _core.pyi has its signatures.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <exception>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "call.hpp"
#include "gpt2/grammar.hpp"

namespace gpt2::python {
namespace {

using Path = std::filesystem::path;

/// The library's log, kept for Python to read, because a warning may be set to raise. Each thread
/// has its own, so that a warning goes to the call that earned it.
thread_local std::vector<std::pair<LogLevel, std::string>> unread_log;

nb::list take_log() {
  nb::list pairs;
  for (const auto& [level, message] : std::exchange(unread_log, {})) {
    pairs.append(nb::make_tuple(static_cast<int>(level), text_of(message)));
  }
  return pairs;
}

/// Opens a model or an engine. An exception from `on_progress`, such as Ctrl-C's, cancels that.
template <class Opened, class Source>
Opened open(const Source& source, const nb::dict& fields, nb::handle on_progress) {
  using Clock = std::chrono::steady_clock;
  Options options = options_from(fields);
  options.on_log = [](LogLevel level, std::string_view message) {
    unread_log.emplace_back(level, message);
  };
  std::exception_ptr raised;
  Clock::time_point next_report;
  options.on_progress = [&](double done) {
    // Each wait for the GIL can take milliseconds.
    if (Clock::now() < next_report) return !raised;
    const WithGil gil;
    try {
      call_python(on_progress, nb::make_tuple(done));
    } catch (const nb::python_error&) {
      raised = std::current_exception();
    }
    next_report = Clock::now() + std::chrono::milliseconds(50);
    return !raised;
  };
  Result<Opened> opened = without_gil([&] { return Opened::open(source, options); });
  if (raised) std::rethrow_exception(raised);
  return take(std::move(opened));
}

template <class Source>
SharedEngine* open_engine(const Source& source, const nb::dict& fields, nb::handle on_progress) {
  return new SharedEngine(open<Engine>(source, fields, on_progress));
}

template <class Source>
nb::dict plan_of(const Source& source, const nb::dict& fields) {
  const Options options = options_from(fields);
  return fields_of(take(without_gil([&] { return plan(source, options); })));
}

void bind_text(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static(
          "open",
          [](const Path& path, const std::optional<Path>& base) {
            return take(without_gil([&] { return Tokenizer::open(path, base.value_or("")); }));
          })
      .def("encode",
           [](const Tokenizer& self, std::string_view text, bool special_tokens, bool whole_text) {
             return take(without_gil([&] {
               return self.encode(text, {special_tokens, whole_text});
             }));
           })
      .def("decode",
           [](const Tokenizer& self, const std::vector<Token>& tokens) {
             const std::string bytes = take(self.decode(tokens));
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("size", &Tokenizer::size)
      .def("start_token", &Tokenizer::start_token)
      .def("end_tokens", [](const Tokenizer& self) {
        return std::vector(self.end_tokens().begin(), self.end_tokens().end());
      });

  const nb::class_<CompiledGrammar> opaque(module, "Grammar");
  using grammar::Vocabulary;
  using Compile = grammar::Compiled (*)(const Vocabulary&, std::string_view) noexcept;
  const auto method = [](Compile compile) {
    return [compile](const Vocabulary& self, std::string_view rule) {
      return CompiledGrammar{take(without_gil([&] { return compile(self, rule); }))};
    };
  };
  nb::class_<Vocabulary>(module, "Vocabulary")
      .def_static("prepare",
                  [](const Tokenizer& tokenizer) {
                    return take(without_gil([&] { return Vocabulary::prepare(tokenizer); }));
                  })
      .def("regex", method(grammar::from_regex))
      .def("json_schema", method(grammar::from_json_schema))
      .def("grammar", method(grammar::from_gbnf));
}

void bind_engine(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("open", &open<Model, Path>)
      .def("plan", [](const Model& self) { return fields_of(self.plan()); })
      .def("tokenizer", &Model::tokenizer);
  nb::class_<SharedEngine>(module, "Engine")
      .def_static("open", &open_engine<Model>)
      .def_static("open", &open_engine<Path>)
      .def("plan", [](const SharedEngine& self) { return fields_of(self.engine().plan()); })
      .def("tokenizer", [](const SharedEngine& self) { return self.engine().tokenizer(); });
  nb::class_<Call>(module, "Call")
      .def(nb::init<SharedEngine&>(), nb::keep_alive<1, 2>())
      .def("add_request", &Call::add_request, nb::arg(), nb::arg(), nb::arg().none())
      .def("add_score_request", &Call::add_score_request, nb::arg(), nb::arg(), nb::arg().none())
      .def("advance", &Call::advance);

  module.def("take_log", &take_log);
  module.def("plan", &plan_of<Model>).def("plan", &plan_of<Path>);
  module.def("adapter_base", [](const Path& model) { return take(adapter_base(model)); });
  module.def("converted_precision", [](const Path& model) {
    const std::optional<Precision> held = take(converted_precision(model));
    return held ? name_for(*held) : nb::none();
  });
}

}  // namespace
}  // namespace gpt2::python

NB_MODULE(_core, module) {
  // An engine that a daemon thread or a notebook still holds at exit is no fault.
  nanobind::set_leak_warnings(false);
  module.attr("version") = gpt2::version;
  module.attr("numerics_version") = gpt2::numerics_version;
  gpt2::python::bind_text(module);
  gpt2::python::bind_engine(module);
}
