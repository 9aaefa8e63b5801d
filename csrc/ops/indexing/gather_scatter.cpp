// Gathering and scattering along one dimension.
#include "abi/aclnn/indexing.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"
#include "csrc/launch/scalars.h"
#include "csrc/ops/indexing/indices.h"
#include "csrc/ops/indexing/scatter_index.h"

namespace npu {
namespace {

enum ScatterMode : uint8_t { kReplace, kAdd, kMultiply };

struct IndexSelectMeta : Shapes {
  void meta(In self, int64_t dim, In index) {
    TORCH_CHECK_INDEX(index.dim() <= 1, "index_select(): Index is supposed to be a vector");
    check_index_dtype("index_select()", index);
    at::DimVector sizes(self.sizes());
    dim = wrap(dim, self);
    if (sizes.empty()) {
      TORCH_CHECK_INDEX(index.numel() == 1,
                        "index_select(): Index to scalar can have only 1 value, got ",
                        index.numel(), " value(s)");
    } else {
      TORCH_CHECK_INDEX(sizes[dim] > 0 || index.numel() == 0,
                        "index_select(): self indexing axis dim should be positive");
      sizes[dim] = index.numel();
    }
    result(0, sizes, self.options());
  }
};

template <class Source>
void scatter_reducing(In self, int64_t dim, In index, const Source& source, ScatterMode reduction,
                      Out out) {
  check_can_be_indexed(self, dim, index);
  at::assert_no_partial_overlap(out, self);
  if (index.numel() == 0) return void(out.copy_(self));
  // Before the 950, CANN does not take a tensor without dimensions for a vector.
  if (self.dim() == 0 || index.dim() == 0) {
    return scatter_reducing(at::atleast_1d(self), wrap(dim, self), at::atleast_1d(index), source,
                            reduction, at::atleast_1d(out));
  }
  // The 310P scatters into `self` before it copies that to the output.
  In input = chip().has_bfloat16 ? self : out.copy_(self);
  dim = wrap(dim, self);
  if constexpr (std::is_same_v<Source, Scalar>) {
    launch(aclnn::ScatterValue, input, dim, unexpanded(index), fit(source, self.scalar_type()),
           reduction, out);
  } else if (source.dim() == 0) {
    scatter_reducing(input, dim, index, source.unsqueeze(0), reduction, out);
  } else if (reduction == kAdd) {
    // CANN's fast path for an expanded index adds whole rows in place, which is right in this case.
    const bool adds_rows =
        index.dim() == 2 && index.sizes() == source.sizes() && index.size(1) == self.size(1);
    launch(aclnn::ScatterAdd, out.copy_(input), dim, adds_rows ? index : unexpanded(index), source,
           out);
  } else {
    launch(aclnn::Scatter, input, dim, unexpanded(index), source, reduction, out);
  }
}

template <class Source, ScatterMode kReduction>
void scatter(In self, int64_t dim, In index, const Source& source, Out out) {
  scatter_reducing(self, dim, index, source, kReduction, out);
}

template <class Source>
void scatter_named(In self, int64_t dim, In index, const Source& source, std::string_view reduction,
                   Out out) {
  scatter_reducing(self, dim, index, source, reduction == "add" ? kAdd : kMultiply, out);
}

void index_add(In self, int64_t dim, In index, In source, const Scalar& alpha, Out out) {
  if (source.numel() > 0) check_can_be_indexed(self, dim, index);
  if (self.is_complex()) {
    const auto parts = [](In tensor) {
      return at::view_as_real(tensor.dim() > 0 ? tensor : tensor.unsqueeze(0));
    };
    return index_add(parts(self), wrap(dim, self), index, parts(source * alpha), 1, parts(out));
  }
  out.copy_(self);
  if (index.numel() > 0) launch(aclnn::IndexAdd, out, wrap(dim, self), index, source, alpha, out);
}

void index_copy(In self, int64_t dim, In index, In source, Out out) {
  if (source.numel() > 0) check_can_be_indexed(self, dim, index);
  out.copy_(self);
  if (index.numel() > 0)
    launch<Launch::kMoving>(aclnn::InplaceIndexCopy, out, wrap(dim, self), index, source);
}

// Composed, since CANN's entry for an index tensor is recent and takes few dtypes.
template <class Value>
Tensor& index_fill(Tensor& self, int64_t dim, In index, const Value& value) {
  TORCH_CHECK_INDEX(index.scalar_type() == at::kLong,
                    "index_fill_(): Expected dtype int64 for index.");
  TORCH_CHECK(index.dim() <= 1, "Index has to be a vector/scalar");
  check_can_be_indexed(self, dim, index);
  const Tensor target = self.dim() > 0 ? self.movedim(dim, 0) : self.unsqueeze(wrap(dim, self));
  // fill_ accepts any scalar for a single element, but the CPU's index_fill checks its range.
  if constexpr (std::is_same_v<Value, Scalar>) fit(value, self.scalar_type());
  target.index_put_({index}, empty_on(self, {}).fill_(value));
  return self;
}

Tensor& masked_scatter(Tensor& self, In mask, In source) {
  at::assert_no_internal_overlap(self);
  TORCH_CHECK(self.dtype() == source.dtype(),
              "masked_scatter: expected self and source to have same dtypes but got ", self.dtype(),
              " and ", source.dtype());
  TORCH_CHECK(mask.scalar_type() == at::kBool,
              "masked_scatter_ only supports boolean masks, but got mask with dtype ",
              mask.dtype());
  launch<Launch::kMoving>(aclnn::InplaceMaskedScatter, self, at::expand_inplace(self, mask),
                          source);
  return self;
}

// Wraps negative indices, since CANN's documents do not promise that they count from the end.
Tensor wrap_flat_index(In index, In self, const char* name) {
  TORCH_CHECK(index.scalar_type() == at::kLong, name,
              "(): Expected a long tensor for index, but got ", index.scalar_type());
  TORCH_CHECK_INDEX(self.numel() > 0 || index.numel() == 0, name,
                    "(): tried to index an empty tensor");
  return at::where((index < 0) & (index >= -self.numel()), index + self.numel(), index);
}

Tensor take(In self, In index) {
  Tensor out = empty_on(self, index.sizes());
  launch(aclnn::Take, self, wrap_flat_index(index, self, "take"), out);
  return out;
}

Tensor& put(Tensor& self, In index, In source, bool accumulate) {
  const Tensor flat_index = wrap_flat_index(index, self, "put_");
  TORCH_CHECK(self.dtype() == source.dtype(),
              "put_(): self and source expected to have the same dtype, but got self.dtype = ",
              self.scalar_type(), " and source.dtype = ", source.scalar_type());
  TORCH_CHECK_INDEX(source.numel() == index.numel(),
                    "put_(): Expected source and index to have the same number of elements, but "
                    "got source.numel() = ",
                    source.numel(), ", index.numel() = ", index.numel());
  at::assert_no_internal_overlap(self);
  at::assert_no_overlap(self, index);
  at::assert_no_overlap(self, source);
  if (index.numel() > 0) launch(aclnn::InplacePut, self, flat_index, source, accumulate);
  return self;
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  define_structured<IndexSelectMeta>("index_select", [](In self, int64_t dim, In index, Out out) {
    at::assert_no_internal_overlap(out);
    at::assert_no_overlap(out, self);
    at::assert_no_overlap(out, index);
    // No kernel runs for an empty output, so the indices must be checked here.
    if (out.numel() == 0 && index.numel() > 0)
      assert_all(is_between(index, 0, self.size(dim) - 1), "index_select(): index out of range");
    launch<Launch::kMoving>(aclnn::IndexSelect, self, wrap(dim, self), index, out);
  });
  define_structured<meta::structured_gather>(
      "gather", [](In self, int64_t dim, In index, bool /*sparse_grad*/, Out out) {
        check_can_be_indexed(self, dim, index);
        launch<Launch::kMoving>(aclnn::Gather, self, wrap(dim, self), index, out);
      });
  define_structured<meta::structured_scatter_src>("scatter.src", Body<scatter<Tensor, kReplace>>());
  define_structured<meta::structured_scatter_value>("scatter.value",
                                                    Body<scatter<Scalar, kReplace>>());
  define_structured<meta::structured_scatter_reduce>("scatter.reduce",
                                                     Body<scatter_named<Tensor>>());
  define_structured<meta::structured_scatter_value_reduce>("scatter.value_reduce",
                                                           Body<scatter_named<Scalar>>());
  define_structured<meta::structured_scatter_add>("scatter_add", Body<scatter<Tensor, kAdd>>());
  define_structured<meta::structured_index_add>("index_add", Body<index_add>());
  define_structured<meta::structured_index_copy>("index_copy", Body<index_copy>());
  define("index_fill_.int_Scalar", index_fill<Scalar>);
  define("index_fill_.int_Tensor", index_fill<Tensor>);
  define("masked_scatter_", masked_scatter);

  define("take", take);
  define(
      "take.out", +[](In self, In index, Tensor& out) -> Tensor& {
        for (In operand : {self, index}) at::assert_no_overlap(out, operand);
        return copy_to_out(at::take(self, index), out);
      });
  define("put_", put);
}

}  // namespace npu
