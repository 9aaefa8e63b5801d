// Uploads, downloads, peer copies and converting copies on a device.
#include "csrc/launch/copy.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <c10/util/strides.h>

#include "abi/aclnn/layout.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/elementwise.h"
#include "csrc/launch/fallback_counts.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/launch.h"
#include "csrc/memory/allocator.h"
#include "csrc/memory/pinned_memory.h"

namespace npu {
namespace {

// Larger uploads from pageable memory block instead of being staged, since the cache of pinned
// memory never shrinks by itself.
constexpr size_t kLargestStagedUpload = 4 << 20;

// Whether a plain memcpy between the two is a correct copy.
bool have_same_layout(In a, In b) {
  if (a.dtype() != b.dtype() || a.sizes() != b.sizes() || is_fractal(a) || is_fractal(b))
    return false;
  if (a.is_conj() != b.is_conj() || a.is_neg() != b.is_neg()) return false;
  return (a.is_contiguous() && b.is_contiguous()) ||
         (a.strides() == b.strides() && a.is_non_overlapping_and_dense());
}

// An uninitialized tensor with the memory layout of `model` if that is dense, and else contiguous.
Tensor empty_with_layout_of(In model, c10::Device device, bool pinned = false) {
  const auto strides = model.is_non_overlapping_and_dense()
                           ? at::DimVector(model.strides())
                           : c10::contiguous_strides(model.sizes());
  Tensor tensor = device.is_cpu()
                      ? Tensor(at::detail::empty_strided_cpu(model.sizes(), strides,
                                                             model.scalar_type(), pinned))
                      : empty_strided(model.sizes(), strides, model.scalar_type(), device.index());
  tensor._set_conj(model.is_conj());
  tensor._set_neg(model.is_neg());
  return tensor;
}

// Calls `make` to fill a dense device tensor: the destination itself, or a temporary that is then
// copied to it.
template <class Make>
void fill_through_dense(Out destination, const Make& make) {
  if (destination.is_non_overlapping_and_dense() && !is_fractal(destination))
    return make(destination);
  const Tensor dense = empty_with_layout_of(destination, destination.device());
  make(dense);
  copy_on_device(destination, dense);
}

// Returns a device tensor with the values of `source` and the dtype and memory layout of `model`.
Tensor to_layout_of(In model, In source) {
  if (have_same_layout(model, source)) return source;
  Tensor tensor = empty_with_layout_of(model, source.device());
  copy_on_device(tensor, source);
  return tensor;
}

void move_bytes(Out destination, In source, bool asynchronous) {
  const bool upload = source.is_cpu();
  const Stream stream = Stream::current((upload ? destination : source).device().index());
  const auto kind = upload ? ACL_MEMCPY_HOST_TO_DEVICE : ACL_MEMCPY_DEVICE_TO_HOST;
  void* to = destination.mutable_data_ptr();
  const void* from = source.const_data_ptr();
  if (!asynchronous)
    return stream.copy_and_wait(
        to, from, destination.nbytes(), kind,
        upload ? "A blocking copy to the NPU" : "A blocking copy to the CPU");
  record_pinned_use(upload ? from : to, stream);
  stream.copy(to, from, destination.nbytes(), kind);
}

void upload(Out destination, In source, bool non_blocking) {
  fill_through_dense(destination, [&](Out dense) {
    const bool pinned = non_blocking && is_pinned(source.const_data_ptr());
    const bool staged = pinned || (non_blocking && dense.nbytes() <= kLargestStagedUpload);
    if (have_same_layout(dense, source) && pinned == staged)
      return move_bytes(dense, source, pinned);
    move_bytes(dense, empty_with_layout_of(dense, at::kCPU, staged).copy_(source), staged);
  });
}

void download(Out destination, In source, bool non_blocking) {
  const bool pinned = non_blocking && is_pinned(destination.const_data_ptr());
  if (have_same_layout(destination, source) ||
      (pinned && destination.is_non_overlapping_and_dense())) {
    return move_bytes(destination, to_layout_of(destination, source), pinned);
  }
  const Tensor host = empty_with_layout_of(source, at::kCPU);
  move_bytes(host, to_layout_of(host, source), /*asynchronous=*/false);
  destination.copy_(host);
}

// As in CUDA, the copy runs on the source's stream, and the two streams wait for each other.
void copy_between_devices(Out destination, In source) {
  if (!Device::get(source.device().index()).connect_to(Device::get(destination.device().index()))) {
    const Tensor host = empty_with_layout_of(source, at::kCPU);
    download(host, source, /*non_blocking=*/false);
    return upload(destination, host, /*non_blocking=*/false);
  }
  fill_through_dense(destination, [&](Out dense) {
    const Stream from = Stream::current(source.device().index());
    const Stream to = Stream::current(dense.device().index());
    const Tensor ready = to_layout_of(dense, source);
    from.wait_for(to);
    from.copy(dense.mutable_data_ptr(), ready.const_data_ptr(), dense.nbytes(),
              ACL_MEMCPY_DEVICE_TO_DEVICE);
    to.wait_for(from);
  });
}

Tensor raw_view(In tensor, ScalarType dtype) {
  return alias_of(tensor, tensor.sizes(), tensor.strides(), dtype);
}

void copy_parts(Out destination, In source) {
  copy_on_device(at::real(destination), source.is_complex() ? at::real(source) : source);
  if (source.is_complex()) return copy_on_device(at::imag(destination), at::imag(source));
  at::imag(destination).zero_();
}

void copy_through(ScalarType dtype, Out destination, In source) {
  const Tensor intermediate = empty_on(destination, source.sizes(), dtype);
  copy_on_device(intermediate, source);
  copy_on_device(destination, intermediate);
}

void copy_values(Out destination, In source) {
  const ScalarType from = source.scalar_type();
  const ScalarType to = destination.scalar_type();
  // Before the 950, these two conversions do not wrap around as PyTorch's do. Converting to uint8
  // gives the same bits as converting to int8.
  if (from == at::kInt && to == at::kChar)
    return copy_values(raw_view(destination, at::kByte), source);
  if (from == at::kDouble && to == at::kByte) return copy_through(at::kLong, destination, source);
  if (destination.dim() > aclnn::kMaxRank) {
    const Tensor full = source.expand(destination.sizes());
    if (destination.is_contiguous() && full.is_contiguous())
      return copy_values(destination.view(-1), full.view(-1));
    const IntArrayRef sizes = full.sizes();
    const int64_t dim = std::ranges::min_element(sizes) - sizes.begin();
    for (int64_t i = 0; i < full.size(dim); ++i)
      copy_values(destination.select(dim, i), full.select(dim, i));
    return;
  }
  try {
    if (destination.strides() == source.strides())
      return launch_elementwise<Launch::kExactly>(aclnn::InplaceCopy, destination, source);
    launch<Launch::kExactly>(aclnn::InplaceCopy, destination, source);
  } catch (const Refusal& refusal) {
    if (from == to) {
      return launch<Launch::kExactly>(aclnn::InplaceCopy, as_integers(destination),
                                      as_integers(source));
    }
    if (destination.is_complex()) return copy_parts(destination, source);
    // The 950 converts FP8 only to and from the other floats.
    const bool has_fp8 = c10::isFloat8Type(from) || c10::isFloat8Type(to);
    if (chip().is_950 && has_fp8 && from != at::kFloat && to != at::kFloat)
      return copy_through(at::kFloat, destination, source);
    // Only this entry takes complex32.
    const Tensor full = source.expand(destination.sizes());
    if (try_launch<Launch::kExactly>(aclnn::Cast, full, to, destination)) return;
    const CpuFallbackScope fallback("aten::copy_", refusal.msg());
    upload(destination, source.cpu(), /*non_blocking=*/false);
  }
}

}  // namespace

void copy_on_device(Out destination, In source) {
  if (destination.numel() == 0) return;
  if (source.is_complex() && !destination.is_complex() && destination.scalar_type() != at::kBool) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
    return copy_on_device(destination, at::real(source));
  }
  if (!destination.is_conj() && !destination.is_neg() && !source.is_conj() && !source.is_neg()) {
    return copy_values(destination, source);
  }
  const Tensor raw = raw_view(destination, destination.scalar_type());
  copy_values(raw, raw_view(source, source.scalar_type()));
  if (destination.is_neg() != source.is_neg() && raw.scalar_type() != at::kBool) raw.neg_();
  if (destination.is_conj() != source.is_conj() && raw.is_complex()) at::imag(raw).neg_();
}

void copy_anywhere(Out destination, In source, bool non_blocking) {
  if (!at::is_expandable_to(source.sizes(), destination.sizes()))
    source.expand_as(destination);  // throws
  if (destination.numel() == 0 || destination.is_same(source) || destination.is_meta()) return;
  TORCH_CHECK_NOT_IMPLEMENTED(!source.is_meta(), "Cannot copy out of meta tensor; no data!");
  TORCH_CHECK(!destination._is_zerotensor(),
              "ZeroTensors are immutable. Please materialize the tensor using "
              "`.clone()`, if you want a mutable zero tensor.");
  if (source._is_zerotensor()) return void(destination.zero_());
  at::assert_no_internal_overlap(destination);

  if (destination.device() == source.device()) {
    at::assert_no_partial_overlap(destination, source);
    copy_on_device(destination, source);
  } else if (is_npu(destination) && is_npu(source)) {
    copy_between_devices(destination, source);
  } else if (source.is_cpu()) {
    upload(destination, source, non_blocking);
  } else if (destination.is_cpu()) {
    download(destination, source, non_blocking);
  } else {
    destination.copy_(source.cpu());
  }
}

}  // namespace npu
