// Adapts tensors' layouts, dtypes and reductions to those that HCCL supports.
#include "csrc/distributed/buffers.h"

#include <numeric>

#include "csrc/launch/fractal.h"

namespace npu::hccl {
namespace {

using Op = c10d::ReduceOp;

std::optional<HcclDataType> native_type(ScalarType dtype) {
  switch (dtype) {
    case at::kChar:
      return HCCL_DATA_TYPE_INT8;
    case at::kShort:
      return HCCL_DATA_TYPE_INT16;
    case at::kInt:
      return HCCL_DATA_TYPE_INT32;
    case at::kLong:
      return HCCL_DATA_TYPE_INT64;
    case at::kHalf:
      return HCCL_DATA_TYPE_FP16;
    case at::kBFloat16:
      return HCCL_DATA_TYPE_BFP16;
    case at::kFloat:
      return HCCL_DATA_TYPE_FP32;
    case at::kDouble:
      return HCCL_DATA_TYPE_FP64;
    default:
      return {};
  }
}

// A tensor as HCCL takes it: contiguous, and as bytes if HCCL lacks its dtype.
class Buffer {
 public:
  static Buffer to_read(In tensor) {
    Buffer buffer = to_write(tensor);
    if (!buffer.plain_.is_same(tensor)) buffer.plain_.copy_(tensor);
    return buffer;
  }

  static Buffer to_write(Out tensor, std::optional<ScalarType> dtype = {}) {
    const bool is_plain = tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg() &&
                          !is_fractal(tensor) &&
                          dtype.value_or(tensor.scalar_type()) == tensor.scalar_type();
    return {tensor, is_plain ? tensor : empty_on(tensor, tensor.sizes(), dtype)};
  }

  void* data() const { return plain_.data_ptr(); }
  uint64_t count() const { return plain_.numel() * units(); }
  uint64_t units() const { return native_type(plain_.scalar_type()) ? 1 : plain_.element_size(); }
  HcclDataType type() const {
    return native_type(plain_.scalar_type()).value_or(HCCL_DATA_TYPE_UINT8);
  }
  In plain() const { return plain_; }

  void write_back() const {
    if (!plain_.is_same(tensor_)) tensor_.copy_(plain_);
  }

 private:
  Buffer(Tensor tensor, Tensor plain) : tensor_(std::move(tensor)), plain_(std::move(plain)) {}

  Tensor tensor_;
  Tensor plain_;
};

Tensor as_real(In tensor) { return tensor.is_complex() ? at::view_as_real(tensor) : tensor; }

// Expresses a reduction through the operations and dtypes that HCCL has.
class Reduction {
 public:
  Reduction(const Op& operation, In input, int ranks) : operation_(operation), ranks_(ranks) {
    Tensor values = as_real(input.resolve_conj());
    dtype_ = values.scalar_type();
    const bool takes_int16 = is_310p() ? native() == HCCL_REDUCE_SUM : !is(Op::PRODUCT);
    if (dtype_ == at::kBool || dtype_ == at::kByte || (dtype_ == at::kShort && !takes_int16))
      dtype_ = at::kInt;
    if (is(Op::PRODUCT) && dtype_ == at::kBFloat16) dtype_ = at::kFloat;
    if (is(Op::PREMUL_SUM)) {
      const auto& factor =
          static_cast<const c10d::NCCLPreMulSumSupplement&>(*operation.supplement_);
      values = factor.tensor_factor.defined() ? values * factor.tensor_factor.reshape({})
                                              : values * factor.double_factor;
    }
    input_ = Buffer::to_read(values.to(dtype_));
  }

  const Buffer& input() const { return *input_; }
  Buffer output(Out tensor) const { return Buffer::to_write(as_real(tensor), dtype_); }

  // Whether HCCL can reduce this dtype. If not, the ranks' values are gathered and reduced by
  // `fold`.
  bool is_native() const {
    return dtype_ == at::kDouble ? chip().is_950 : dtype_ != at::kLong || !is_310p();
  }

  HcclReduceOp native() const {
    if (is(Op::PRODUCT)) return HCCL_REDUCE_PROD;
    if (is(Op::MAX)) return HCCL_REDUCE_MAX;
    return is(Op::MIN) ? HCCL_REDUCE_MIN : HCCL_REDUCE_SUM;
  }

  void fold(In rows, const Buffer& output) const {
    const Tensor result = output.plain().view(-1).copy_(rows[0]);
    for (int rank = 1; rank < ranks_; ++rank) {
      const Tensor row = rows[rank];
      if (native() == HCCL_REDUCE_SUM) result.add_(row);
      if (is(Op::PRODUCT)) result.mul_(row);
      if (is(Op::MAX)) result.copy_(at::maximum(result, row));
      if (is(Op::MIN)) result.copy_(at::minimum(result, row));
    }
  }

  void finish(const Buffer& output) const {
    if (is(Op::AVG) && c10::isFloatingType(dtype_)) output.plain().div_(ranks_);
    if (is(Op::AVG) && !c10::isFloatingType(dtype_)) output.plain().div_(ranks_, "floor");
    output.write_back();
  }

 private:
  bool is(Op::RedOpType type) const { return operation_ == type; }

  const Op& operation_;
  int ranks_;
  ScalarType dtype_;
  std::optional<Buffer> input_;
};

Tensor gathered(const Ranks& ranks, In tensor) {
  Tensor rows = empty_on(tensor, {ranks.size, tensor.numel()});
  ranks.all_gather(rows, tensor);
  return rows;
}

// HCCL's all-to-all does not work in place, so an input that aliases the output is cloned.
Buffer unaliased_input(Out output, In input) {
  return Buffer::to_read(input.is_alias_of(output) ? input.clone() : input);
}

Buffer buffer_of(const Transfer& transfer) {
  return transfer.sends ? Buffer::to_read(transfer.tensor) : Buffer::to_write(transfer.tensor);
}

}  // namespace

bool is_310p() { return chip().name.starts_with("Ascend310P"); }

void check_reduction(const Op& operation, In tensor) {
  const ScalarType dtype = tensor.scalar_type();
  TORCH_CHECK_VALUE(operation != Op::BAND && operation != Op::BOR && operation != Op::BXOR,
                    "HCCL has no bitwise reductions. For booleans, use MIN and MAX.");
  TORCH_CHECK_TYPE(
      native_type(c10::toRealValueType(dtype)) || dtype == at::kBool || dtype == at::kByte,
      "HCCL cannot reduce ", dtype, " tensors.");
  TORCH_CHECK_TYPE(operation != Op::AVG || dtype != at::kBool,
                   "Cannot use ReduceOp.AVG with boolean inputs");
  TORCH_CHECK_TYPE(!tensor.is_complex() || operation == Op::SUM || operation == Op::AVG ||
                       operation == Op::PREMUL_SUM,
                   "Complex tensors can only be summed or averaged.");
  if (operation != Op::PREMUL_SUM) return;
  TORCH_CHECK_VALUE(operation.supplement_, "ReduceOp.PREMUL_SUM needs a factor.");
  TORCH_CHECK_TYPE(!c10::isIntegralType(dtype, /*includeBool=*/true),
                   "ReduceOp.PREMUL_SUM needs floating-point tensors, not ", dtype, ".");
}

Tensor flatten_and_concat(TensorList tensors) {
  int64_t total = 0;
  for (In tensor : tensors) total += tensor.numel();
  Tensor all = empty_on(tensors[0], {total});
  int64_t start = 0;
  for (In tensor : tensors) {
    all.narrow(0, start, tensor.numel()).view(tensor.sizes()).copy_(tensor);
    start += tensor.numel();
  }
  return all;
}

void copy_pieces(In all, TensorList pieces) {
  int64_t start = 0;
  for (Out piece : pieces) {
    piece.copy_(all.narrow(0, start, piece.numel()).view(piece.sizes()));
    start += piece.numel();
  }
}

void Ranks::broadcast(Out tensor, int root) const {
  if (tensor.numel() == 0) return;
  if (is_310p()) {
    const Tensor rows = gathered(*this, tensor);
    if (rank != root) tensor.copy_(rows[root].view(tensor.sizes()));
    return;
  }
  const Buffer buffer = rank == root ? Buffer::to_read(tensor) : Buffer::to_write(tensor);
  communicator.submit(cann::HcclBroadcast, buffer.data(), buffer.count(), buffer.type(), root);
  if (rank != root) buffer.write_back();
}

void Ranks::all_reduce(Out tensor, const Op& operation) const {
  if (tensor.numel() == 0) return;
  const Reduction reduction(operation, tensor, size);
  const Buffer& from = reduction.input();
  const Buffer to = reduction.output(tensor);
  if (reduction.is_native()) {
    communicator.submit(cann::HcclAllReduce, from.data(), to.data(), from.count(), from.type(),
                        reduction.native());
  } else {
    reduction.fold(gathered(*this, from.plain()), to);
  }
  reduction.finish(to);
}

void Ranks::reduce(Out output, In input, const Op& operation, int root) const {
  if (input.numel() == 0) return;
  const Reduction reduction(operation, input, size);
  const Buffer& from = reduction.input();
  const Buffer to = reduction.output(rank == root ? output : empty_on(input, input.sizes()));
  if (reduction.is_native() && is_310p()) {
    communicator.submit(cann::HcclAllReduce, from.data(), to.data(), from.count(), from.type(),
                        reduction.native());
  } else if (reduction.is_native()) {
    communicator.submit(cann::HcclReduce, from.data(), to.data(), from.count(), from.type(),
                        reduction.native(), root);
  } else {
    reduction.fold(gathered(*this, from.plain()), to);
  }
  if (rank == root) reduction.finish(to);
}

void Ranks::reduce_scatter(Out output, In input, const Op& operation) const {
  if (input.numel() == 0) return;
  const Reduction reduction(operation, input, size);
  const Buffer& from = reduction.input();
  const Buffer to = reduction.output(output);
  if (reduction.is_native()) {
    communicator.submit(cann::HcclReduceScatter, from.data(), to.data(), to.count(), from.type(),
                        reduction.native());
  } else {
    const Tensor rows = empty_on(to.plain(), {size, to.plain().numel()});
    all_to_all(rows, from.plain());
    reduction.fold(rows, to);
  }
  reduction.finish(to);
}

void Ranks::all_gather(Out output, In input) const {
  if (input.numel() == 0) return;
  const Buffer from = Buffer::to_read(input);
  const Buffer to = Buffer::to_write(output);
  communicator.submit(cann::HcclAllGather, from.data(), to.data(), from.count(), from.type());
  to.write_back();
}

void Ranks::scatter(Out output, In input, int root) const {
  if (output.numel() == 0) return;
  if (is_310p()) {
    const Tensor rows = empty_on(output, {size, output.numel()});
    all_to_all(rows, rank == root ? input : empty_on(rows, rows.sizes()));
    output.copy_(rows[root].view(output.sizes()));
    return;
  }
  const Buffer to = Buffer::to_write(output);
  const Buffer from = rank == root ? Buffer::to_read(input) : to;
  communicator.submit(cann::HcclScatter, from.data(), to.data(), to.count(), to.type(), root);
  to.write_back();
}

void Ranks::all_to_all(Out output, In input) const {
  if (input.numel() == 0) return;
  const Buffer from = unaliased_input(output, input);
  const Buffer to = Buffer::to_write(output);
  communicator.submit(cann::HcclAlltoAll, from.data(), from.count() / size, from.type(), to.data(),
                      to.count() / size, to.type());
  to.write_back();
}

void Ranks::all_to_all(Out output, In input, std::vector<uint64_t> received,
                       std::vector<uint64_t> sent) const {
  const Buffer from = unaliased_input(output, input);
  const Buffer to = Buffer::to_write(output);
  const auto offsets_of = [&](std::vector<uint64_t>& counts) {
    for (uint64_t& count : counts) count *= from.units();
    std::vector<uint64_t> offsets(size);
    std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), uint64_t{0});
    return offsets;
  };
  const auto sent_at = offsets_of(sent);
  const auto received_at = offsets_of(received);
  communicator.submit(cann::HcclAlltoAllV.name,
                      [sent, sent_at, received, received_at, source = from.data(),
                       target = to.data(), type = from.type()](HcclComm comm, aclrtStream stream) {
                        return cann::HcclAlltoAllV(source, sent.data(), sent_at.data(), type,
                                                   target, received.data(), received_at.data(),
                                                   type, comm, stream);
                      });
  to.write_back();
}

void Ranks::transfer(const Transfer& transfer) const {
  if (transfer.tensor.numel() == 0) return;
  const Buffer buffer = buffer_of(transfer);
  communicator.submit(transfer.sends ? cann::HcclSend : cann::HcclRecv, buffer.data(),
                      buffer.count(), buffer.type(), transfer.peer);
  if (!transfer.sends) buffer.write_back();
}

void Ranks::transfer_together(const std::vector<Transfer>& transfers) const {
  std::vector<Buffer> buffers;
  std::vector<HcclSendRecvItem> items;
  for (const Transfer& transfer : transfers) {
    if (transfer.tensor.numel() == 0) continue;
    const Buffer& buffer = buffers.emplace_back(buffer_of(transfer));
    items.push_back({transfer.sends ? HCCL_SEND : HCCL_RECV, buffer.data(), buffer.count(),
                     buffer.type(), static_cast<uint32_t>(transfer.peer)});
  }
  if (items.empty()) return;
  communicator.submit(cann::HcclBatchSendRecv.name,
                      [items](HcclComm comm, aclrtStream stream) mutable {
                        return cann::HcclBatchSendRecv(items.data(), items.size(), comm, stream);
                      });
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].sendRecvType == HCCL_RECV) buffers[i].write_back();
  }
}

}  // namespace npu::hccl
