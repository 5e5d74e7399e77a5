// cudart: allocations and copies.
#include <cstring>

#include "emulator/call.hpp"

using namespace gpt2::emulator;

namespace {

/// A card hands out memory in pages of 2 MiB.
std::uint64_t footprint(std::size_t bytes) { return (bytes + 2 * mib - 1) / (2 * mib) * (2 * mib); }

cudaError_t allocate(const CardCall& call, void** address, std::size_t bytes, int card) {
  call.forbid_during_capture();
  call.require(bytes > 0, "an allocation of nothing");
  if (const cudaError_t error = call.status()) return error;
  if (card != Allocation::pinned) {
    Usage& usage = call.device().usage;
    if (std::max(bytes, footprint(bytes)) > usage.free_bytes) {
      return Call::give(cudaErrorMemoryAllocation);
    }
    usage.free_bytes -= footprint(bytes);
    usage.live_bytes += bytes;
    usage.peak_bytes = std::max(usage.peak_bytes, usage.live_bytes);
    ++usage.allocations;
  }
  catch_faults();
  *address = call->allocations.emplace_back(bytes, card).bytes().data();
  return cudaSuccess;
}

/// Like each call that destroys, it does so even when it fails: a caller could do nothing more.
cudaError_t release(CardCall& call, void* address, int card) {
  call.forbid_during_capture();
  if (address == nullptr) return call.status();
  call.synchronize_device();
  const auto found =
      std::find_if(call->allocations.begin(), call->allocations.end(), [&](const Allocation& held) {
        return held.bytes().data() == address && held.card() == card;
      });
  call.require(found != call->allocations.end(), "the current context has no such allocation");
  if (card == Allocation::pinned) {
    found->check_margins();
  } else {
    call.device().usage.free_bytes += footprint(found->bytes().size());
    call.device().usage.live_bytes -= found->bytes().size();
  }
  call->allocations.erase(found);
  return call.status();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  const CardCall call(__func__);
  if (const cudaError_t error = call.status()) return error;
  *free_bytes = call.device().usage.free_bytes;
  *total_bytes = call.device().card.memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  const CardCall call(__func__);
  return allocate(call, address, bytes, call.device().index);
}

cudaError_t cudaMallocHost(void** address, std::size_t bytes) {
  return allocate(CardCall(__func__), address, bytes, Allocation::pinned);
}

cudaError_t cudaFree(void* address) {
  CardCall call(__func__);
  return release(call, address, call.device().index);
}

cudaError_t cudaFreeHost(void* address) {
  CardCall call(__func__);
  return release(call, address, Allocation::pinned);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  using Memory = CardCall::Memory;
  const CardCall call(__func__);
  if (bytes == 0) return call.enqueue(stream, [] {});
  const Memory source = call.memory_of(from, bytes, "the source");
  const Memory target = call.memory_of(to, bytes, "the destination");
  const bool from_card = source == Memory::device;
  const bool to_card = target == Memory::device;
  const cudaMemcpyKind kinds[2][2] = {{cudaMemcpyHostToHost, cudaMemcpyHostToDevice},
                                      {cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice}};
  call.require(kind == kinds[from_card][to_card] || kind == cudaMemcpyDefault,
               "the direction does not match the pointers");
  call.require(
      !call.stream(stream).capture || (source != Memory::pageable && target != Memory::pageable),
      "pageable memory is forbidden during capture");

  const auto* first = static_cast<const std::byte*>(from);
  if (source == Memory::pageable) {
    if (call.device().counting_only) return cudaSuccess;
    // The driver stages it before the call returns.
    return call.enqueue(stream, [to, staged = std::vector(first, first + bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    });
  }
  call.require(to >= first + bytes || first >= static_cast<std::byte*>(to) + bytes,
               "the source and the destination overlap");
  return call.enqueue(stream, [=, &usage = call.device().usage] {
    std::memcpy(to, from, bytes);
    if (from_card && !to_card) usage.bytes_to_host += bytes;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  const CardCall call(__func__);
  if (bytes == 0) return call.enqueue(stream, [] {});
  call.require_on_card(to, bytes, "the destination");
  return call.enqueue(stream, [=] { std::memset(to, value, bytes); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
