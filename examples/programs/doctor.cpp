// Says what this machine can run, and why not.
#include <nlohmann/json.hpp>

#include "batch/json.hpp"
#include "files/utf8.hpp"
#include "flags/model_flags.hpp"
#include "gpt2/diagnose.hpp"
#include "gpt2/version.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

using gpt2::Diagnosis;

constexpr const char* examples =
    R"(  doctor
  doctor --device cuda:2 --json
  doctor --require-gpu > /dev/null && generate --device cuda --prompt "Once")";

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json as_json(const Diagnosis::Verdict& verdict, const Json& facts) {
  Json object = {{"usable", verdict.usable()},
                 {"reason", verdict.reason},
                 {"message", verdict.message},
                 {"fix", with_flags(verdict.fix)}};
  object.update(facts);
  return object;
}

Json as_json(const Diagnosis::Library& library) {
  return as_json(library.verdict,
                 {{"version", or_null(library.version)}, {"file", or_null(library.file)}});
}

Json as_json(const Diagnosis::Gpu& gpu) {
  Json users = Json::array();
  for (const Diagnosis::Process& user : gpu.users) {
    users.push_back(
        {{"pid", user.id}, {"name", or_null(user.name)}, {"bytes", or_null(user.bytes)}});
  }
  return as_json(gpu.verdict, {{"index", or_null(gpu.index)},
                               {"smi_index", or_null(gpu.smi_index)},
                               {"name", gpu.name},
                               {"uuid", gpu.uuid},
                               {"capability", gpu.capability},
                               {"total_bytes", gpu.total_bytes},
                               {"free_bytes", or_null(gpu.free_bytes)},
                               {"users", users}});
}

std::string report_as_json(const Diagnosis& found) {
  Json gpus = Json::array();
  for (const Diagnosis::Gpu& gpu : found.gpus) gpus.push_back(as_json(gpu));
  return json_line({
      {"version", gpt2::version},
      {"cpu", as_json(found.cpu, {{"isa", or_null(found.isa)},
                                  {"cores", found.cores},
                                  {"free_bytes", found.free_bytes}})},
      {"cuda", as_json(found.cuda, {{"gpu", or_null(found.gpu)},
                                    {"driver", as_json(found.driver)},
                                    {"runtime", as_json(found.runtime)},
                                    {"cublas", as_json(found.cublas)},
                                    {"cudnn", as_json(found.cudnn)},
                                    {"nvml", as_json(found.nvml)}})},
      {"gpus", gpus},
  });
}

/// Other people choose the names of their processes.
std::string row(std::string_view name, std::string_view text) {
  return fmt::format("{:<9}{}\n", name, printable(text));
}

/// The verdict on CUDA as a whole comes last with its fix, so a part that shares it is brief.
std::string fault(std::string_view name, const Diagnosis::Verdict& verdict,
                  const Diagnosis& found) {
  if (verdict.message == found.cuda.message) return row(name, "not usable: see below");
  return row(name, "not usable: " + verdict.message) + row("", "fix: " + with_flags(verdict.fix));
}

std::string as_text(std::string_view name, std::string_view before_version,
                    const Diagnosis::Library& library, const Diagnosis& found) {
  std::string facts =
      library.version.empty() ? "" : fmt::format("{}{}", before_version, library.version);
  if (!library.file.empty()) facts += (facts.empty() ? "" : ", ") + library.file;
  if (library.verdict.usable()) return row(name, facts);
  if (facts.empty()) return fault(name, library.verdict, found);
  return row(name, facts) + fault("", library.verdict, found);
}

std::string as_text(const Diagnosis::Gpu& gpu, const Diagnosis& found) {
  std::string text = row(
      gpu.index ? fmt::format("cuda:{}", *gpu.index) : "card",
      fmt::format("{}{}{}, {}", gpu.name,
                  gpu.capability > 0 ? fmt::format(", sm_{}", gpu.capability) : "",
                  gpu.smi_index ? fmt::format(", nvidia-smi {}", *gpu.smi_index) : "", gpu.uuid));
  text +=
      row("", fmt::format("{}{}", gpu.free_bytes ? size_text(*gpu.free_bytes) + " free of " : "",
                          size_text(gpu.total_bytes)));
  for (const Diagnosis::Process& user : gpu.users) {
    text +=
        row("", fmt::format("held by {} (pid {}{})", user.name.empty() ? "a process" : user.name,
                            user.id, user.bytes ? ", " + size_text(*user.bytes) : ""));
  }
  return text + (gpu.verdict.usable() ? row("", "usable") : fault("", gpu.verdict, found));
}

std::string report_as_text(const Diagnosis& found) {
  std::string text = row("libgpt2", gpt2::version);
  text += found.cpu.usable()
              ? row("CPU", fmt::format("{}, {}", found.isa, counted(found.cores, "core")))
              : fault("CPU", found.cpu, found);
  text += row("memory", size_text(found.free_bytes) + " free");
  if (found.runtime.verdict.usable()) {
    text += as_text("driver", "for CUDA up to ", found.driver, found);
    // NVML comes with the driver.
    if (!found.driver.file.empty()) text += as_text("NVML", "driver ", found.nvml, found);
    text += row("runtime", fmt::format("CUDA {}, linked in", found.runtime.version));
    text += as_text("cuBLAS", "", found.cublas, found) + as_text("cuDNN", "", found.cudnn, found);
  }
  for (const Diagnosis::Gpu& gpu : found.gpus) text += as_text(gpu, found);

  const Diagnosis::Verdict& cuda = found.cuda;
  if (cuda.usable()) return text + '\n' + row("GPU", cuda.message);
  return text + '\n' + row("GPU", fmt::format("not usable ({}): {}", cuda.reason, cuda.message)) +
         row("", "fix: " + with_flags(cuda.fix));
}

void doctor(Arguments arguments) {
  bool json = false;
  bool require_gpu = false;
  std::optional<int> card;
  CommandLine command_line("Says what this machine can run, and why not.", examples);
  command_line.section("Checks");
  command_line.add("device", "cuda[:N]", "The card to judge (default: the one that auto takes)",
                   [&](const std::string& text) {
                     const DeviceChoice choice = parse_device(text);
                     if (choice.device == gpt2::Device::cpu || choice.cards.size() > 1) {
                       fail(ErrorCode::invalid_input, "must be cuda or cuda:N, not '{}'", text);
                     }
                     card = choice.cards.empty() ? std::nullopt : std::optional(choice.cards[0]);
                   });
  command_line.add({
      {"require-gpu", &require_gpu, "", "Exit with 5 unless a GPU is usable"},
      {"json", &json, "", "Write the report as a line of JSON"},
  });
  command_line.parse(arguments);

  const Diagnosis found = take(gpt2::diagnose(card));
  write_output(json ? report_as_json(found) : report_as_text(found));
  if (require_gpu && !found.cuda.usable()) fail(ErrorCode::device, "{}", found.cuda.message);
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) { return cli::run_program(argc, argv, cli::doctor); }
