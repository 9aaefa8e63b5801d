// Casts between CANN's storage formats. Only FRACTAL_NZ changes the order of the bytes: see
// fractal.h.
#include <c10/util/strides.h>
#include <torch/csrc/autograd/custom_function.h>

#include "csrc/core/errors.h"
#include "csrc/dispatch/custom/logical_dtypes.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/arguments.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/settings.h"

namespace npu {
namespace {

using MaybeInt = std::optional<int64_t>;

constexpr std::array<int64_t, 3> kBaseFormats{ACL_FORMAT_NCHW, ACL_FORMAT_ND, ACL_FORMAT_NCDHW};
constexpr std::array<int64_t, 16> kOtherFormats{1,  3,  4,  12, 16, 27, 29, 32,
                                                33, 35, 47, 50, 51, 52, 53, 54};

aclFormat base_format(In self) {
  return self.dim() == 4 ? ACL_FORMAT_NCHW : self.dim() == 5 ? ACL_FORMAT_NCDHW : ACL_FORMAT_ND;
}

int64_t format_of(In self) {
  TORCH_CHECK(is_npu(self), "Only an NPU tensor has a format, but this one is on ", self.device());
  const FormattedStorage* storage = formatted_storage(self);
  return storage != nullptr ? storage->format : base_format(self);
}

aclFormat supported_format(In self, int64_t requested) {
  if (requested == -1) return static_cast<aclFormat>(format_of(self));
  if (std::ranges::count(kBaseFormats, requested) > 0) return static_cast<aclFormat>(requested);
  TORCH_CHECK_VALUE(std::ranges::count(kOtherFormats, requested) > 0, "There is no format ",
                    requested, ". See torch_npu.Format.");
  const bool possible = requested == ACL_FORMAT_FRACTAL_NZ && self.dim() >= 2 &&
                        self.itemsize() <= 4 && self.numel() > 0;
  if (possible && allows_private_formats()) return ACL_FORMAT_FRACTAL_NZ;
  static std::array<std::atomic_flag, 2> warned;
  if (!warned[possible ? 1 : 0].test_and_set()) {
    warn(possible ? "The tensor gets its base format, since torch.npu.config.allow_internal_format "
                    "is False."
                  : c10::str("The tensor gets its base format in place of format ", requested,
                             ". The only private format is FRACTAL_NZ, for matrices whose elements "
                             "have up to 4 bytes."));
  }
  return base_format(self);
}

Tensor in_format(In self, aclFormat format) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::Storage storage(c10::make_intrusive<FormattedStorage>(self, format));
  Tensor alias =
      empty_on(self, {0}).set_(storage, 0, self.sizes(), c10::contiguous_strides(self.sizes()));
  if (format == ACL_FORMAT_FRACTAL_NZ) {
    pack(*storage.unsafeGetStorageImpl(), self.clone(at::MemoryFormat::Contiguous).storage());
  } else {
    alias.copy_(self);
  }
  return alias;
}

struct Cast : torch::autograd::Function<Cast> {
  using Context = torch::autograd::AutogradContext;
  static Tensor forward(Context* /*context*/, In self, int64_t format) {
    return in_format(self, static_cast<aclFormat>(format));
  }
  static std::vector<Tensor> backward(Context* /*context*/, const std::vector<Tensor>& grads) {
    return {grads[0], Tensor()};
  }
};

int64_t bits_in(int64_t code, const char* name) {
  const std::optional<ScalarType> logical_dtype = dtype_from_code(code);
  TORCH_CHECK_VALUE(logical_dtype, name, " is ", code, ", which is no dtype that CANN has");
  return is_half_byte(acl_dtype(*logical_dtype))
             ? 4
             : 8 * static_cast<int64_t>(c10::elementSize(*logical_dtype));
}

// These arguments ask for strips that hold as many elements of input_dtype as 32 bytes hold of
// customize_dtype. Here the width always follows from the tensor's dtype. That changes no value,
// because a launch unpacks a weight for an entry that expects another strip width.
void warn_about_strip_width(In self, aclFormat format, MaybeInt customize_dtype,
                            MaybeInt input_dtype) {
  const int64_t bits = input_dtype ? bits_in(*input_dtype, "input_dtype") : 8 * self.element_size();
  if (!customize_dtype) return;
  const int64_t requested = 32 * bits / bits_in(*customize_dtype, "customize_dtype");
  const int64_t bytes = self.element_size() == 4 ? 64 : 32;
  static std::atomic_flag warned;
  if (format == ACL_FORMAT_FRACTAL_NZ && requested != bytes && !warned.test_and_set()) {
    warn(c10::str("The tensor gets strips of ", bytes, " bytes in place of the ", requested,
                  " that customize_dtype asks for. Operators give the same results, but may "
                  "have to unpack it first."));
  }
}

Tensor cast(In self, int64_t requested, MaybeInt customize_dtype, MaybeInt input_dtype) {
  const int64_t current = format_of(self);
  const aclFormat format = supported_format(self, requested);
  warn_about_strip_width(self, format, customize_dtype, input_dtype);
  // A view of part of a FRACTAL_NZ tensor is not itself a FRACTAL_NZ matrix.
  const bool done =
      format == current && (!is_fractal(self) || self.sizes() == formatted_storage(self)->sizes);
  return done ? self : Cast::apply(self, int64_t{format});
}

Tensor& cast_in_place(Tensor& self, int64_t requested, MaybeInt customize_dtype,
                      MaybeInt input_dtype) {
  self.set_data(cast(self.detach(), requested, customize_dtype, input_dtype));
  return self;
}

Tensor empty_with_format(IntArrayRef sizes, std::optional<ScalarType> dtype,
                         std::optional<at::Layout> layout, std::optional<at::Device> device,
                         std::optional<bool> pinned, int64_t format, MaybeInt alignment_kb) {
  TORCH_CHECK_NOT_IMPLEMENTED(!alignment_kb,
                              "empty_with_format does not support base_addr_aligned_kb. ",
                              "Use the key of that name in PYTORCH_NPU_ALLOC_CONF.");
  const Tensor plain = at::empty(sizes, dtype, layout, device.value_or(kNpu), pinned, std::nullopt);
  return cast(plain, format, std::nullopt, std::nullopt);
}

int64_t storage_size(In self) {
  return static_cast<int64_t>(self.storage().nbytes() / self.itemsize());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(npu, library) {
  const auto def = [&](const std::string& head, const char* result, auto function) {
    library.def(
        (head + ", *, int? customize_dtype=None, int? input_dtype=None) -> " + result).c_str(),
        function);
  };
  library.def("get_npu_format(Tensor self) -> int", format_of);
  library.def("get_storage_size(Tensor self) -> int", storage_size);
  library.def(
      "empty_with_format(int[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
      "device=None, "
      "bool? pin_memory=None, int acl_format=2, int? base_addr_aligned_kb=None) -> Tensor",
      empty_with_format);
  def("npu_format_cast(Tensor self, int acl_format", "Tensor", cast);
  // The vendor's manual also passes the dtype by position.
  library.def(
      "npu_format_cast.positional(Tensor self, int acl_format, int? customize_dtype, "
      "int? input_dtype=None) -> Tensor",
      cast);
  def(
      "npu_format_cast.Tensor(Tensor self, Tensor dst", "Tensor",
      +[](In self, In model, MaybeInt customize_dtype, MaybeInt input_dtype) {
        return cast(self, format_of(model), customize_dtype, input_dtype);
      });
  def("npu_format_cast_.acl_format(Tensor(a!) self, int acl_format", "Tensor(a!)", cast_in_place);
  // This form keeps the format of self, and takes the values of src.
  def(
      "npu_format_cast_(Tensor(a!) self, Tensor src", "Tensor(a!)",
      +[](Tensor& self, In source, MaybeInt customize_dtype, MaybeInt input_dtype) -> Tensor& {
        return self.copy_(cast(source, -1, customize_dtype, input_dtype));
      });
}

}  // namespace npu
