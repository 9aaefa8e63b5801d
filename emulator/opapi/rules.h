// The functions that the `shape of` and `rules` keys of the .ini files are compiled to. See
// emulator/ops/README.md.
#pragma once

#include <optional>
#include <string_view>

#include "emulator/opapi/handles.h"
#include "emulator/opapi/operator.h"

namespace emu {

// Parameters are identified by position. A rule that reads an absent tensor or an unbound size
// holds.
class Rules {
 public:
  Rules(const aclnn::Declaration& declared, const Word* arguments)
      : declared_(declared), arguments_(arguments) {}

  void require(bool holds, std::string_view rule);
  void require_shape(size_t position, std::string_view patterns);
  void require_absent(size_t position);

  bool fits(size_t position, std::string_view patterns);
  int64_t size(std::string_view symbol);
  bool given(size_t position);
  int64_t length(size_t position);
  int64_t item(size_t position, int64_t index);
  int64_t dtype(size_t position);
  int64_t rank(size_t position);
  int64_t numel(size_t position);
  int64_t size(size_t position, int64_t dim);
  bool transposed(size_t position);
  int64_t integer(size_t position);
  double real(size_t position);
  std::string_view text(size_t position);
  std::string_view chip();

  static int64_t quotient(int64_t a, int64_t b) { return b != 0 ? a / b : 0; }
  static int64_t remainder(int64_t a, int64_t b) { return b != 0 ? a % b : a; }
  static int64_t ceil(int64_t a, int64_t b) { return quotient(a + b - 1, b); }

 private:
  struct Binding {
    std::string_view symbol;
    Sizes sizes;  // several only for "..."
    size_t position;
  };

  // Returns the tensor, or the first of a list. Null if it is absent.
  const View* view(size_t position) const;
  const View* consult(size_t position);
  bool fits_one(size_t position, Sizes sizes, std::string_view pattern);
  bool bind(std::string_view symbol, Sizes sizes, size_t position);
  std::string describe(size_t position) const;
  std::string describe(const Binding& binding) const;

  template <class T>
  T argument(size_t position) const {
    return aclnn::from_word<T>(arguments_[position]);
  }

  const aclnn::Declaration& declared_;
  const Word* arguments_;
  std::array<Binding, 32> bindings_;
  size_t bound_ = 0;

  // What the current rule has read, for its error message: a bit for each parameter and each
  // binding.
  uint64_t parameters_seen_ = 0;
  uint32_t bindings_seen_ = 0;
  bool chip_seen_ = false;
  bool undecided_ = false;
};

}  // namespace emu
