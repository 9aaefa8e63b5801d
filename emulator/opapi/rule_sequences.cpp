// The operations that rules have on shapes and integer arrays.
#include <functional>
#include <numeric>

#include "emulator/opapi/rules.h"

namespace emu {
namespace {

// A tensor of rank 0 takes the dimensions of one of rank 1.
int64_t addressable_dims(Sizes shape) { return std::max<int64_t>(std::ssize(shape), 1); }

// Returns a bit for each dimension that is named. Invalid ones are left out.
uint64_t dimension_set(Sizes dims, Sizes shape) {
  const int64_t rank = addressable_dims(shape);
  uint64_t set = 0;
  for (const int64_t dim : dims) {
    if (dim >= -rank && dim < rank) set |= uint64_t{1} << (dim + rank) % rank % 64;
  }
  return set;
}

// Returns whether the shapes broadcast.
bool broadcast_into(std::vector<int64_t>& common, std::initializer_list<Sizes> shapes) {
  bool compatible = true;
  for (const Sizes shape : shapes) {
    if (shape.size() > common.size())
      common.insert(common.begin(), shape.size() - common.size(), 1);
    auto target = common.end() - std::ssize(shape);
    for (const int64_t size : shape) {
      compatible &= size == 1 || *target == 1 || size == *target;
      if (size != 1) *target = size;
      ++target;
    }
  }
  return compatible;
}

}  // namespace

Sizes Rules::keep(std::vector<int64_t> items) { return sequences_.emplace_front(std::move(items)); }

Sizes Rules::tuple(std::initializer_list<int64_t> items) { return keep(items); }

Sizes Rules::range(int64_t start, int64_t stop) {
  std::vector<int64_t> items(std::max<int64_t>(stop - start, 0));
  std::iota(items.begin(), items.end(), start);
  return keep(std::move(items));
}

Sizes Rules::join(Sizes first, Sizes second) {
  std::vector<int64_t> items(first.begin(), first.end());
  items.insert(items.end(), second.begin(), second.end());
  return keep(std::move(items));
}

Sizes Rules::broadcast(std::initializer_list<Sizes> shapes) {
  std::vector<int64_t> common;
  if (!broadcast_into(common, shapes)) common.assign(1, -1);  // This equals no tensor's shape.
  return keep(std::move(common));
}

bool Rules::broadcasts(std::initializer_list<Sizes> shapes) {
  std::vector<int64_t> common;
  return broadcast_into(common, shapes);
}

Sizes Rules::reduced(Sizes shape, Sizes dims, bool keep_dims) {
  const uint64_t set = dims.empty() ? UINT64_MAX : dimension_set(dims, shape);
  std::vector<int64_t> result;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const bool is_reduced = (set >> dim % 64 & 1) != 0;
    if (keep_dims || !is_reduced) result.push_back(is_reduced ? 1 : shape[dim]);
  }
  return keep(std::move(result));
}

bool Rules::valid_dims(Sizes dims, Sizes shape) {
  const int64_t rank = addressable_dims(shape);
  return std::ranges::all_of(dims, [&](int64_t dim) { return dim >= -rank && dim < rank; });
}

bool Rules::distinct_dims(Sizes dims, Sizes shape) {
  return std::popcount(dimension_set(dims, shape)) == std::ssize(dims);
}

int64_t Rules::item(Sizes items, int64_t index) {
  if (index < 0) index += std::ssize(items);
  if (index >= 0 && index < std::ssize(items)) return items[index];
  undecided_ = true;
  return 1;
}

int64_t Rules::least(Sizes items) {
  return item(items, std::ranges::min_element(items) - items.begin());
}

int64_t Rules::greatest(Sizes items) {
  return item(items, std::ranges::max_element(items) - items.begin());
}

Sizes Rules::slice(Sizes items, int64_t start, int64_t stop) {
  const int64_t count = std::ssize(items);
  const auto clamped = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + count : at, 0, count);
  };
  return items.subspan(clamped(start), std::max<int64_t>(clamped(stop) - clamped(start), 0));
}

bool Rules::equal(Sizes first, Sizes second) { return std::ranges::equal(first, second); }

bool Rules::contains(Sizes items, int64_t item) {
  return std::ranges::find(items, item) != items.end();
}

int64_t Rules::sum(Sizes items) { return std::reduce(items.begin(), items.end()); }

int64_t Rules::prod(Sizes items) {
  return std::reduce(items.begin(), items.end(), int64_t{1}, std::multiplies());
}

}  // namespace emu
