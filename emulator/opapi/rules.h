// The functions that the shapes and expressions of the .ini files are compiled to. See
// emulator/ops/README.md.
#pragma once

#include <forward_list>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/opapi/handles.h"
#include "emulator/opapi/operator.h"
#include "emulator/opapi/validate.h"

namespace emu {

// Parameters are identified by position, and dtypes are plain integers. An expression that reads an
// absent argument or an unbound size is undecided: as a demand it holds, as a condition it does
// not.
class Rules {
 public:
  // A tensor or a scalar, or an item of a list of them.
  struct Operand {
    size_t position;
    int64_t index = 0;
  };

  // The status of a rule that fails only the second phase.
  static constexpr aclnnStatus kLate = 0;

  Rules(const aclnn::Declaration& declared, const Word* arguments, Requirements& requirements)
      : declared_(declared), arguments_(arguments), requirements_(requirements) {}

  void require(bool holds, const char* rule, aclnnStatus status = ACLNN_ERR_PARAM_INVALID);
  void require_shape(size_t position, std::string_view patterns);
  void require_absent(size_t position);

  // Each of these takes the value of a whole expression.
  bool stops(bool condition);
  void use_ai_cpu(bool condition);
  void read_strides(bool condition);
  void add_workspace(int64_t bytes);

  bool given(size_t position);
  bool is_null(size_t position);
  int64_t length(size_t position);
  int64_t integer(size_t position);
  double real(size_t position);
  std::string_view text(size_t position);
  Sizes items(size_t position);

  int64_t dtype(Operand operand);
  int64_t itemsize(Operand operand);
  double value(Operand scalar);
  bool in_range(Operand scalar, int64_t dtype);
  int64_t rank(Operand tensor);
  int64_t numel(Operand tensor);
  int64_t bytes(Operand tensor);
  int64_t format(Operand tensor);
  bool contiguous(Operand tensor);
  bool transposed(Operand tensor);
  Sizes shape(Operand tensor);
  Sizes strides(Operand tensor);
  bool fits(Operand tensor, std::string_view patterns);
  int64_t size(std::string_view symbol);

  std::string_view chip();
  double cann();
  int64_t cube_cores();
  int64_t vector_cores();

  // The sequences that these return live as long as this object.
  Sizes tuple(std::initializer_list<int64_t> items);
  Sizes range(int64_t start, int64_t stop);
  Sizes join(Sizes first, Sizes second);
  Sizes broadcast(std::initializer_list<Sizes> shapes);
  Sizes reduced(Sizes shape, Sizes dims, bool keep_dims);
  int64_t item(Sizes items, int64_t index);
  int64_t least(Sizes items);
  int64_t greatest(Sizes items);
  static Sizes slice(Sizes items, int64_t start, int64_t stop);
  static bool equal(Sizes first, Sizes second);
  static bool contains(Sizes items, int64_t item);
  static int64_t sum(Sizes items);
  static int64_t prod(Sizes items);
  static bool broadcasts(std::initializer_list<Sizes> shapes);
  static bool valid_dims(Sizes dims, Sizes shape);
  static bool distinct_dims(Sizes dims, Sizes shape);

  static int64_t promote(int64_t first, int64_t second);
  static int64_t promote_scalar(int64_t tensor, int64_t scalar);
  static bool can_cast(int64_t from, int64_t to);

  // Tests a dtype or a format against a set that has a bit for each.
  static bool is_one_of(int64_t code, uint64_t set) {
    return code >= 0 && code < 64 && (set >> code & 1) != 0;
  }

  static int64_t quotient(int64_t a, int64_t b) { return b != 0 ? a / b : 0; }
  static int64_t remainder(int64_t a, int64_t b) { return b != 0 ? a % b : a; }
  static int64_t ceil(int64_t a, int64_t b) { return quotient(a + b - 1, b); }
  static auto min(auto a, auto b) { return b < a ? b : a; }
  static auto max(auto a, auto b) { return a < b ? b : a; }
  static auto abs(auto a) { return a < 0 ? -a : a; }

 private:
  struct Binding {
    std::string_view symbol;
    Sizes sizes;  // several only for "..."
    size_t position;
  };

  // Ends an expression, and returns whether it was decided.
  bool finish();
  std::string explain(std::string_view rule) const;

  // Null if the tensor is absent.
  const View* view(Operand tensor) const;
  const View* consult(Operand tensor);
  const ScalarValue* consult_scalar(Operand scalar);
  Sizes keep(std::vector<int64_t> items);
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
  Requirements& requirements_;
  std::vector<Binding> bindings_;
  std::forward_list<std::vector<int64_t>> sequences_;

  // What the current rule has read, for its error message: a bit for each parameter and each
  // binding.
  uint64_t parameters_seen_ = 0;
  uint64_t bindings_seen_ = 0;
  bool chip_seen_ = false;
  bool release_seen_ = false;
  bool undecided_ = false;
};

}  // namespace emu
