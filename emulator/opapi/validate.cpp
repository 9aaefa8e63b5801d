// Checks the arguments of a first phase against the entry's declaration and limits.
#include "emulator/opapi/validate.h"

#include <cstring>

#include "emulator/opapi/handles.h"
#include "emulator/opapi/rules.h"

namespace emu {
namespace {

using aclnn::from_word;

std::string dtype_names(uint64_t dtypes) {
  std::string names;
  for (int dtype = 0; dtype < 64; ++dtype) {
    if ((dtypes >> dtype & 1) == 0 || element_size(aclDataType(dtype)) == 0) continue;
    names += text(names.empty() ? "" : ", ", dtype_name(aclDataType(dtype)));
  }
  return names.empty() ? "no tensor" : names;
}

aclFormat tag_for_rank(int rank) {
  constexpr std::array kTags{ACL_FORMAT_NCL, ACL_FORMAT_NCHW, ACL_FORMAT_NCDHW};
  return rank >= 3 && rank <= 5 ? kTags[rank - 3] : ACL_FORMAT_ND;
}

class Validator {
 public:
  Validator(const Operator& op, const Word* arguments)
      : op_(op),
        declared_(op.declaration),
        arguments_(arguments),
        chip_(operator_settings().chip) {}

  Requirements run() {
    for (position_ = 0; position_ < declared_.kinds.size(); ++position_) check_handles();
    if ((op_.families >> static_cast<int>(chip_.family) & 1) == 0) {
      fail(ACLNN_ERR_INNER_FIND_KERNEL_ERROR, "there is no kernel for ", chip_.name);
    }
    Rules rules(declared_, arguments_, requirements_);
    if (op_.early_returns != nullptr) op_.early_returns(rules);
    if (requirements_.does_nothing) return requirements_;
    check_tensors();
    check_shapes();
    if (op_.rules != nullptr) op_.rules(rules);
    if (op_.check != nullptr && !requirements_.does_nothing && !requirements_.late_refusal)
      run_check();
    return requirements_;
  }

 private:
  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... reason) const {
    fail(ACLNN_ERR_PARAM_INVALID, declared_.parameter_name(position_), reason...);
  }

  // Returns the handle after checking it, or null for an absent optional argument.
  template <class Handle>
  const Handle* handle(const Handle* pointer, bool optional) const {
    if (pointer == nullptr && !optional) {
      fail(ACLNN_ERR_PARAM_NULLPTR, declared_.parameter_name(position_), " is null");
    }
    if (pointer != nullptr && pointer->tag != Handle::kTag) {
      refuse(" was destroyed, or is a handle of another type");
    }
    return pointer;
  }

  template <class Handle>
  const Handle* argument() const {
    return handle(from_word<const Handle*>(arguments_[position_]),
                  declared_.optional.contains(position_));
  }

  void run_check() {
    try {
      op_.check(arguments_);
    } catch (const LateRefusal&) {
      requirements_.late_refusal = std::current_exception();
    } catch (const EarlyReturn&) {
      requirements_.does_nothing = true;
    }
  }

  // CANN looks for null pointers before anything else. This pass also counts the words to store.
  void check_handles() {
    ++requirements_.words;
    switch (declared_.kinds[position_]) {
      case Kind::kTensor:
        if (const auto* tensor = argument<aclTensor>()) count_tensor(tensor->view);
        break;
      case Kind::kTensorList:
        if (const auto* list = argument<aclTensorList>()) {
          for (const auto* item : list->items) count_tensor(handle(item, false)->view);
        }
        break;
      case Kind::kScalar:
        if (argument<aclScalar>() != nullptr) requirements_.words += sizeof(ScalarValue) / 8;
        break;
      case Kind::kScalarList:
        if (const auto* list = argument<aclScalarList>()) {
          for (const auto* item : list->items)
            requirements_.words += sizeof(handle(item, false)->value) / 8;
        }
        break;
      case Kind::kIntArray:
        if (const auto* array = argument<aclIntArray>()) requirements_.words += array->items.size();
        break;
      case Kind::kBoolArray:
        if (const auto* array = argument<aclBoolArray>())
          requirements_.words += array->items.size() / 8 + 1;
        break;
      case Kind::kText:
        if (arguments_[position_] == 0 && declared_.optional.contains(position_)) break;
        if (arguments_[position_] == 0) refuse(" is null");
        requirements_.words += std::strlen(from_word<const char*>(arguments_[position_])) / 8 + 1;
        break;
      default:
        break;
    }
  }

  void count_tensor(const View& view) {
    requirements_.words += view.words();
    requirements_.elements += view.numel;
    ++requirements_.tensors;
  }

  void check_tensors() {
    for (position_ = 0; position_ < declared_.kinds.size(); ++position_) {
      const Word word = arguments_[position_];
      if (word == 0 || declared_.kinds[position_] > Kind::kTensorList) continue;
      if (declared_.kinds[position_] == Kind::kTensor) {
        check_tensor(from_word<const aclTensor*>(word)->view);
      } else {
        for (const auto* item : from_word<const aclTensorList*>(word)->items)
          check_tensor(item->view);
      }
    }
  }

  void check_tensor(const View& view) {
    const ParameterLimits& limits = op_.limits[position_];
    if (view.rank > limits.max_rank || (view.rank < limits.min_rank && view.numel > 0)) {
      refuse(" has ", +view.rank, " dimensions, but needs ", +limits.min_rank, " to ",
             +limits.max_rank);
    }
    if (!view.within_storage) refuse(" ", view, " reaches outside its storage");
    if (declared_.fractal.contains(position_)) {
      if (view.format != ACL_FORMAT_FRACTAL_NZ && view.numel > 0)
        refuse(" must have the format FRACTAL_NZ");
    } else if ((limits.formats >> std::min(+view.format, 63) & 1) == 0) {
      refuse(" has format ", +view.format, ", which the entry does not take on the emulator");
    }
    if (op_.tagged_by_rank.contains(position_) && view.format != tag_for_rank(view.rank)) {
      refuse(" has format ", +view.format, ", but its rank calls for ", tag_for_rank(view.rank));
    }
    // In a list or as an optional argument, an empty tensor of any dtype stands for an absent one.
    const bool placeholder = view.numel == 0 && (declared_.optional.contains(position_) ||
                                                 declared_.kinds[position_] == Kind::kTensorList);
    if (!placeholder || element_size(view.dtype) == 0) check_dtype(view.dtype, limits);
    if (is_half_byte(view.dtype)) check_pairs(view);
    if (view.contiguous) return;
    if (declared_.dense.contains(position_)) refuse(" ", view, " must be contiguous");
    // The card makes a contiguous copy of such an operand in the workspace, unless the kernel reads
    // strides itself, as the cube unit does for a transposed matrix.
    if (op_.shapes != Shapes::kMatmul && op_.shapes != Shapes::kStrided)
      requirements_.contiguous_copies += view.numel * element_size(view.dtype);
  }

  void check_pairs(const View& view) const {
    bool paired = view.rank > 0;
    for (size_t dim = 0; paired && dim < view.rank; ++dim) {
      const bool packed = dim == packed_dimension(view.strides());
      paired = packed ? view.sizes()[dim] % 2 == 0 && view.strides()[dim] == 1
                      : view.sizes()[dim] == 1 || view.strides()[dim] % 2 == 0;
    }
    if (!paired && view.numel > 0) refuse(" ", view, " does not fill whole bytes");
  }

  void check_dtype(aclDataType dtype, const ParameterLimits& limits) {
    const uint64_t accepted = limits.dtypes[static_cast<size_t>(chip_.family)];
    if (element_size(dtype) == 0 || (accepted >> dtype & 1) == 0) {
      refuse(" is ", dtype_name(dtype), ", but ", chip_.name, " takes ", dtype_names(accepted));
    }
    if (!op_.same_dtype.contains(position_)) return;
    if (shared_dtype_ != ACL_DT_UNDEFINED && dtype != shared_dtype_) {
      refuse(" is ", dtype_name(dtype), ", but must be ", dtype_name(shared_dtype_),
             " like the operands before it");
    }
    shared_dtype_ = dtype;
  }

  // Calls visit(word) for each given argument of this kind, in order.
  template <class Visit>
  void for_each(Kind kind, const Visit& visit) {
    for (position_ = 0; position_ < declared_.kinds.size(); ++position_) {
      if (declared_.kinds[position_] == kind && arguments_[position_] != 0) {
        visit(arguments_[position_]);
      }
    }
  }

  void check_shapes() {
    switch (op_.shapes) {
      case Shapes::kSame:
        return check_same_shapes();
      case Shapes::kBroadcast:
        return check_broadcast();
      case Shapes::kMatmul:
        return check_matmul();
      default:
        return;
    }
  }

  void check_same_shapes() {
    const auto compare = [&](const aclTensor* tensor, const aclTensor* first) {
      if (tensor == first || tensor->view.has_shape(first->view.sizes())) return;
      refuse(" is ", tensor->view, ", but needs the shape ", first->view.sizes());
    };
    if (declared_.kinds[0] == Kind::kTensor) {
      return for_each(Kind::kTensor, [&](Word word) {
        compare(from_word<const aclTensor*>(word), from_word<const aclTensor*>(arguments_[0]));
      });
    }
    const auto first = from_word<const aclTensorList*>(arguments_[0])->items;
    for_each(Kind::kTensorList, [&](Word word) {
      const auto items = from_word<const aclTensorList*>(word)->items;
      if (items.size() != first.size())
        refuse(" has ", items.size(), " of ", first.size(), " tensors");
      for (size_t i = 0; position_ > 0 && i < items.size(); ++i) compare(items[i], first[i]);
    });
  }

  void check_broadcast() {
    std::array<int64_t, kMaxRank> sizes{1, 1, 1, 1, 1, 1, 1, 1};  // aligned at the right
    size_t rank = 0;
    const View* result = nullptr;
    for_each(Kind::kTensor, [&](Word word) {
      const View& view = from_word<const aclTensor*>(word)->view;
      if (declared_.written.contains(position_)) result = &view;
      if (declared_.write_only.contains(position_) && position_ > 0) return;  // not in place
      rank = std::max<size_t>(rank, view.rank);
      int64_t* common = sizes.end() - view.rank;
      for (const int64_t size : view.sizes()) {
        if (size != 1 && *common != 1 && size != *common) refuse(" ", view, " does not broadcast");
        if (size != 1) *common = size;
        ++common;
      }
    });
    const Sizes expected = Sizes(sizes).last(rank);
    refuse_unless(result->has_shape(expected), "the result is ", *result,
                  ", but the operands broadcast to ", expected);
  }

  // The last three tensors are the two operands and the output.
  void check_matmul() {
    std::array<const View*, 3> last{};
    for_each(Kind::kTensor, [&](Word word) {
      last = {last[1], last[2], &from_word<const aclTensor*>(word)->view};
    });
    const View& left = *last[0];
    const View& right = *last[1];
    const bool fits = left.rank > 0 && right.rank > 0 &&
                      left.sizes().back() == right.sizes()[std::max(right.rank - 2, 0)];
    refuse_unless(fits, left, " cannot be multiplied by ", right);
  }

  const Operator& op_;
  const aclnn::Declaration& declared_;
  const Word* arguments_;
  const Chip& chip_;
  size_t position_ = 0;
  aclDataType shared_dtype_ = ACL_DT_UNDEFINED;
  Requirements requirements_;
};

}  // namespace

Requirements validate(const Operator& op, const Word* arguments) {
  return Validator(op, arguments).run();
}

}  // namespace emu
