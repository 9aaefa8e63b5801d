// Indexing, gather, scatter and embedding kernels.
#include "abi/aclnn/indexing.h"

#include <ATen/core/List.h>

#include "emulator/numerics/movable.h"

namespace emu {
namespace {

// An empty tensor stands for a dimension that is not indexed.
c10::List<std::optional<Tensor>> index_list(TensorList indices) {
  c10::List<std::optional<Tensor>> list;
  for (In index : indices) list.push_back(index.numel() > 0 ? std::optional(index) : std::nullopt);
  return list;
}

// Copies self into the output, unless the operator runs in place.
Out starting_from(In self, Out out) {
  if (out.data_ptr() != self.data_ptr()) store(out, self);
  return out;
}

bool runs_on(Family family) { return operator_settings().chip.family == family; }

// Returns the tensor that an in-place kernel updates when an entry runs it on `self`. That is self
// itself, unless the entry had to make a contiguous copy of it.
Tensor updated_in_place(In self, In out) {
  return out.data_ptr() == self.data_ptr() ? self : self.contiguous();
}

// Whether the 950 runs index_put with its kernel for strided operands.
bool puts_strided(In self, TensorList indices, In values, bool accumulate) {
  if (!runs_on(Family::k950) || operator_settings().cann_release < 9.0) return false;
  const ScalarType dtype = self.scalar_type();
  const bool converts = accumulate && self.itemsize() <= 2 && dtype != at::kBool;
  if (self.dim() > 4 || dtype == at::kDouble || dtype == at::kShort || converts) return false;
  std::vector<Tensor> operands{self, values};
  for (In index : indices) {
    if (index.numel() > 0 && index.scalar_type() == at::kBool) return false;
    if (index.numel() > 0) operands.push_back(index);
  }
  const auto is_transposed = [](In tensor) {
    const auto rises = [](int64_t a, int64_t b) { return a != 0 && a < b; };
    const IntArrayRef strides = tensor.strides();
    return std::ranges::adjacent_find(strides, rises) != strides.end();
  };
  return std::ranges::none_of(operands, is_transposed) &&
         !std::ranges::all_of(operands, [](In tensor) { return tensor.is_contiguous(); });
}

void index_put(Out self, TensorList indices, In values, bool accumulate, bool /*unsafe*/) {
  const auto list = index_list(indices);
  if (values.dim() > 0 && puts_strided(self, indices, values, accumulate)) {
    // That kernel does not broadcast the values. It writes one element for each that it is given.
    const Tensor positions = at::arange(self.numel()).view(self.sizes()).index(list).flatten();
    self.put_(positions.narrow(0, 0, values.numel()), values, accumulate);
  } else if (accumulate && c10::isReducedFloatingType(self.scalar_type())) {
    Tensor sums = widened(self);
    self.copy_(at::cpu::_index_put_impl_(sums, list, widened(values), true, /*unsafe=*/false));
  } else {
    at::cpu::_index_put_impl_(self, list, values, accumulate, /*unsafe=*/false);
  }
}

void index_add(In self, int64_t dim, In index, In source, const Scalar& alpha, Out out) {
  const bool widens = self.scalar_type() == at::kBFloat16 && dim != 0 && !runs_on(Family::k950);
  Tensor target = widens ? widened(self) : updated_in_place(self, out);
  at::cpu::index_add_(target, dim, index, widens ? widened(source) : source, alpha);
  starting_from(target, out);
}

// Along any dimension but the first, only the 950 works without a transposed copy.
void index_copy(In self, int64_t dim, In index, In source, Out out) {
  const bool transposes = at::maybe_wrap_dim(dim, self.dim()) > 0 && !runs_on(Family::k950);
  const Tensor target = transposes ? starting_from(self, out) : updated_in_place(self, out);
  movable(target).index_copy_(dim, index.to(at::kLong), movable(source));
  starting_from(target, out);
}

// Returns the value as an entry sees it that passes it on as a float32.
Tensor through_float32(const Scalar& value, In model) {
  return at::scalar_tensor(value.toDouble(), at::kDouble).to(at::kFloat).to(model.scalar_type());
}

enum Reduction : uint8_t { kReplace, kAdd, kMultiply };

template <class Source>
void scatter_in_place(Out self, int64_t dim, In index, const Source& source, int64_t reduce) {
  const Tensor long_index = index.to(at::kLong);
  if (reduce == kReplace) {
    at::cpu::scatter_(self, dim, long_index, source);
  } else if constexpr (std::is_same_v<Source, Scalar>) {
    at::cpu::scatter_(self, dim, long_index, source, reduce == kAdd ? "add" : "multiply");
  } else if (reduce == kAdd) {
    at::cpu::scatter_add_(self, dim, long_index, source);
  } else {
    at::cpu::scatter_reduce_(self, dim, long_index, source, "prod");
  }
}

// Whether CANN scatters whole rows, as it does for some indices that are expanded along their last
// dimension.
bool scatters_rows(In self, int64_t dim, In index, int64_t reduce) {
  constexpr std::array kDtypes{at::kFloat, at::kHalf, at::kBFloat16,
                               at::kInt,   at::kChar, at::kByte};
  const int64_t rank = index.dim();
  const Family family = operator_settings().chip.family;
  if (rank < 2 || index.stride(-1) != 0 || family == Family::k310P ||
      std::ranges::find(kDtypes, self.scalar_type()) == kDtypes.end())
    return false;
  if (reduce == kMultiply && operator_settings().cann_release < 9.2) return false;
  dim = at::maybe_wrap_dim(dim, rank);
  if (family != Family::k950)
    return rank <= 3 && dim != rank - 1 && index.stride(-2) == 1 && index.stride(0) != 0;
  return (reduce == kReplace || (reduce == kAdd && rank == 2)) && dim == 0 &&
         index.stride(0) == 1 && index.sizes().slice(1) == self.sizes().slice(1) &&
         std::ranges::count(index.strides(), 0) == rank - 1;
}

// Whether the 310P runs the kernel that updates `self`, for which it makes no copy.
bool scatters_into_self(In self, int64_t dim, In index, int64_t reduce) {
  constexpr std::array kDtypes{at::kFloat, at::kHalf, at::kInt, at::kChar, at::kByte};
  return runs_on(Family::k310P) && reduce != kMultiply && self.dim() == 2 &&
         at::maybe_wrap_dim(dim, 2) == 1 && self.size(1) < 48000 && index.size(0) >= 3 &&
         std::ranges::find(kDtypes, self.scalar_type()) != kDtypes.end();
}

template <class Source>
void scatter(In self, int64_t dim, In index, const Source& source, int64_t reduce, Out out) {
  TORCH_CHECK(reduce >= 0 && reduce <= 2, "reduce is ", reduce, ", not 0, 1 or 2");
  if (index.numel() == 0) return void(starting_from(self, out));
  if (!scatters_rows(self, dim, index, reduce) && !scatters_into_self(self, dim, index, reduce))
    return scatter_in_place(starting_from(self, out), dim, index, source, reduce);
  // These paths write into self unless they had to convert it, and assign instead of multiplying.
  const bool converts =
      self.scalar_type() == at::kByte && !runs_on(Family::k950) && !runs_on(Family::k310P);
  Tensor target = converts ? self.clone() : self.contiguous();
  scatter_in_place(target, dim, index, source, reduce == kAdd ? kAdd : kReplace);
  starting_from(target, out);
}

}  // namespace

KERNEL(Index, [](In self, TensorList indices, Out out) {
  store(out, at::cpu::index(self, index_list(indices)));
});
KERNEL(IndexPutImpl, index_put);
KERNEL(IndexSelect, [](In self, int64_t dim, In index, Out out) {
  if (!out.is_contiguous()) return store(out, at::cpu::index_select(self, dim, index));
  at::cpu::index_select_out(out, self, dim, index);
});
KERNEL(IndexAdd, index_add);
KERNEL(IndexCopy, index_copy);
KERNEL(Gather, [](In self, int64_t dim, In index, Out out) {
  Tensor result = movable(out);
  at::cpu::gather_out(result, movable(self), dim, index.to(at::kLong));
});
KERNEL(Scatter, scatter<Tensor>);
KERNEL(ScatterValue, scatter<Scalar>);
KERNEL(ScatterAdd, [](In self, int64_t dim, In index, In source, Out out) {
  scatter(self, dim, index, source, kAdd, out);
});
KERNEL(InplaceMaskedScatter, [](Out self, In mask, In source) {
  at::cpu::masked_scatter_(self, mask.to(at::kBool), source);
});

KERNEL(Embedding,
       [](In weight, In indices, Out out) { store(out, at::embedding(weight, indices)); });
KERNEL(EmbeddingDenseBackward, [](In grad, In indices, uint64_t weights, uint64_t padding_index,
                                  bool scale_by_frequency, Out out) {
  const auto rows = static_cast<int64_t>(weights);
  if (grad.numel() == 0) return void(out.zero_());
  const Tensor index = checked_indices(indices.to(at::kLong), rows);
  store(out,
        at::cpu::embedding_dense_backward(widened(grad), index, rows,
                                          static_cast<int64_t>(padding_index), scale_by_frequency));
});

KERNEL(EmbeddingRenorm, [](Out self, In indices, double max_norm, double order) {
  at::embedding_renorm_(self, indices, max_norm, order);
});
KERNEL(EmbeddingBag, [](In weight, In indices, In offsets, bool /*scale_by_frequency*/,
                        int64_t mode, bool /*sparse*/, In sample_weights, bool last_offset,
                        int64_t padding_index, Out out, Out bags, Out bag_sizes, Out max_indices) {
  const Tensor index = checked_indices(indices, weight.size(0));
  const Tensor starts = checked_indices(offsets, indices.numel() + 1);
  TORCH_CHECK((starts.diff() >= 0).all().item<bool>(), "the offsets decrease");
  const auto [result, found_bags, found_sizes, found_max_indices] = at::_embedding_bag(
      widened(weight), index.flatten(), starts, false, mode == 0 || mode == 1 ? mode : 2, false,
      sample_weights.defined() && mode == 0 ? if_defined(widened(sample_weights).flatten())
                                            : std::nullopt,
      last_offset, padding_index);
  store(out, result);
  // The mode decides which of the other outputs are filled in, and to what length.
  for (const auto& [output, found] :
       {std::pair(bags, found_bags), {bag_sizes, found_sizes}, {max_indices, found_max_indices}}) {
    output.zero_();
    const int64_t rows = std::min(output.size(0), found.size(0));
    if (output.dim() == found.dim()) store(output.narrow(0, 0, rows), found.narrow(0, 0, rows));
  }
});

KERNEL(Take, [](In self, In index, Out out) {
  store(movable(out), at::take(movable(self), index.to(at::kLong)));
});
KERNEL(InplacePut, [](Out self, In index, In source, bool accumulate) {
  self.put_(index.to(at::kLong), source, accumulate);
});
KERNEL(ScatterReduce,
       [](In self, int64_t dim, In index, In source, int64_t reduce, bool with_self, Out out) {
         constexpr std::array kNames{"", "sum", "prod", "amax", "amin", "mean"};
         if (reduce == kReplace || (reduce == kAdd && with_self))
           return scatter(self, dim, index, source, reduce, out);
         starting_from(self, out).scatter_reduce_(dim, index.to(at::kLong), source, kNames[reduce],
                                                  with_self);
       });
KERNEL(IndexFill, [](In self, int64_t dim, In index, const Scalar& value, Out out) {
  starting_from(self, out).index_fill_(dim, index.to(at::kLong), value);
});
KERNEL(IndexFillTensor, [](In self, int64_t dim, IntArrayRef index, const Scalar& value, Out out) {
  const bool is_exact = runs_on(Family::k950) && operator_settings().cann_release >= 9.1;
  starting_from(self, out).index_fill_(dim, at::tensor(index),
                                       is_exact ? value : through_float32(value, self).item());
});
KERNEL(InplaceFillDiagonal, [](Out self, const Scalar& value, bool wrap) {
  self.fill_diagonal_(through_float32(value, self).item(), wrap);
});
KERNEL(OneHot, [](In self, int classes, In on, In off, int64_t axis, Out out) {
  const Tensor hot = self.unsqueeze(-1) == at::arange(classes);
  store(out, at::where(hot, on.flatten()[0], off.flatten()[0]).movedim(-1, axis));
});
// The sums are added to what `new_values` holds, so the caller must zero it.
KERNEL(CoalesceSparse,
       [](In /*distinct*/, In groups, In indices, In values, Out new_indices, Out new_values) {
         const Tensor targets = groups.flatten().to(at::kLong);
         new_indices.index_copy_(0, targets, indices);
         new_values.index_add_(0, targets, values);
       });

IN_PLACE(IndexCopy);
IN_PLACE(Scatter);
IN_PLACE(ScatterValue);
IN_PLACE(ScatterReduce);
IN_PLACE(IndexFill);
IN_PLACE(IndexFillTensor);

}  // namespace emu
