// Tells a file's format, and names those that are not read.
#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "formats/files/cursor.hpp"
#include "formats/files/files.hpp"
#include "formats/weights/readers.hpp"

namespace gpt2::formats {
namespace {

/// The number that torch.save pickled first, before it wrote zips.
constexpr std::string_view torch_magic = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";

struct Foreign {
  std::string_view what;
  std::string_view start = {};
  std::string_view suffix = {};  ///< For formats without a signature.
};

constexpr std::array<Foreign, 8> foreign_formats = {{
    {"a GGUF file, for llama.cpp", "GGUF"},
    {"a GGML file", "lmgg"},
    {"an llm.c checkpoint", "\xC6\xD7\x34\x01"},
    {"a Keras HDF5 file", "\x89HDF"},
    {.what = "an ONNX model", .suffix = ".onnx"},
    {.what = "a Flax checkpoint", .suffix = ".msgpack"},
    {.what = "a TensorFlow Lite model", .suffix = ".tflite"},
    {.what = "a plain pickle, not one that torch.save wrote", .suffix = ".pkl"},
}};

constexpr std::array<Foreign, 7> archive_formats = {{
    {"a gzip archive", "\x1F\x8B"},
    {"an xz archive", "\xFD\x37zXZ"},
    {"a bzip2 archive", "BZh"},
    {"a zstd archive", "\x28\xB5\x2F\xFD"},
    {"a 7z archive", "7z\xBC\xAF"},
    {"a RAR archive", "Rar!"},
    {.what = "a tar archive", .suffix = ".tar"},
}};

std::string start_of(const Source& source) {
  return Cursor(source).text(std::min<std::uint64_t>(source.size(), 32));
}

}  // namespace

Format format_of(const Source& source) {
  const std::string start = start_of(source);
  // The high half of the header's length, then the header.
  if (start.find(std::string_view("\0\0\0\0{", 5), 4) == 4) return Format::safetensors;
  const bool stream = start.starts_with('\x80') && start.find(torch_magic) != std::string::npos;
  return stream || start.starts_with("PK\3\4") ? Format::torch : Format::unknown;
}

void refuse_format(const Source& source) {
  refuse_impostor(source);
  const std::string start = start_of(source);
  const auto is = [&](const Foreign& format) {
    return format.start.empty() ? source.name().ends_with(format.suffix)
                                : start.starts_with(format.start);
  };
  for (const Foreign& format : archive_formats) {
    if (is(format)) {
      fail(ErrorCode::bad_model, "{} is {}; unpack it, and give the folder", source.name(),
           format.what);
    }
  }
  for (const Foreign& format : foreign_formats) {
    if (is(format)) {
      fail(ErrorCode::bad_model,
           "{} is {}, which libgpt2 does not read; use the model's safetensors, PyTorch or "
           "TensorFlow checkpoint",
           source.name(), format.what);
    }
  }
  fail(ErrorCode::bad_model,
       "{} is cut off, or is not a safetensors or PyTorch file, whatever its name; give the "
       "model's folder, download it "
       "again, or save the model with transformers' save_pretrained",
       source.name());
}

}  // namespace gpt2::formats
