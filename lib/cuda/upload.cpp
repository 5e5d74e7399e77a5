#include "cuda/upload.hpp"

#include <algorithm>

#include "cpu/row_reader.hpp"

namespace gpt2::cuda {
namespace {

static_assert(kernels::group_inputs == device::group_inputs &&
              kernels::exact_inputs == device::exact_inputs &&
              kernels::block_outputs == device::block_outputs);

constexpr std::size_t chunk_floats = 64 << 10;

void upload_floats(const Cargo::Floats& floats, const Session& session) {
  const std::size_t columns = floats.source.columns;
  const std::size_t count = floats.source.rows * columns;
  std::vector<float> buffer(std::min(count, chunk_floats));
  for (std::size_t first = 0; first < count; first += chunk_floats) {
    const auto chunk = std::span(buffer).first(std::min(chunk_floats, count - first));
    floats.source.read(int(first / columns), int(first % columns), chunk, Precision::f32);
    session.copy(floats.to + first, std::as_bytes(chunk));
  }
}

double size_of(const Cargo::Matrix& matrix) {
  return double(matrix.to.outputs) * matrix.to.columns;
}

}  // namespace

std::uint64_t upload_bytes(const Cargo& cargo, Precision precision) {
  std::uint64_t bytes = chunk_floats * sizeof(float);
  for (const Cargo::Matrix& matrix : cargo.matrices) {
    bytes = std::max(bytes, cpu::RowReader::memory_bytes(matrix.source, precision));
  }
  return bytes;
}

void upload(Cargo cargo, Precision precision, const Session& session,
            const kernels::Kernels& kernels, const std::function<void(double)>& progress) {
  // A converted file has the floats before the matrices, so this reads it from front to back.
  std::ranges::sort(cargo.floats, {}, [](const auto& floats) { return floats.source.offset; });
  std::ranges::sort(cargo.matrices, {},
                    [](const auto& matrix) { return matrix.source.weight.offset; });
  for (const std::span<std::byte> zeros : cargo.zeros) session.clear(zeros);
  for (const Cargo::Floats& floats : cargo.floats) upload_floats(floats, session);

  double total = 0;
  for (const Cargo::Matrix& matrix : cargo.matrices) total += size_of(matrix);
  double done = 0;
  for (const Cargo::Matrix& matrix : cargo.matrices) {
    const device::Matrix& to = matrix.to;
    cpu::RowReader reader(kernels, matrix.source, precision,
                          matrix.gains ? &*matrix.gains : nullptr);
    if (matrix.gains) session.copy(to.exact_from, std::as_bytes(std::span(reader.exact_inputs())));

    const int blocks = divide_up(to.outputs, device::block_outputs);
    for (int block = 0; block < blocks; ++block) {
      progress((done + size_of(matrix) * block / blocks) / total);
      const auto copy = [&](void* part, std::span<const std::byte> rows) {
        if (!rows.empty()) session.copy(static_cast<std::byte*>(part) + block * rows.size(), rows);
      };
      const model::Int8Rows rows = reader.next();
      copy(to.values, rows.values);
      copy(to.scales, rows.scales);
      copy(to.exact, rows.exact);
    }
    done += size_of(matrix);
  }
}

}  // namespace gpt2::cuda
