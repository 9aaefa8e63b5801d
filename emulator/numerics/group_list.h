// Parses CANN's group lists, which divide the rows of a tensor among experts or sequences.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

struct Group {
  int64_t index, start, size;
};

// CANN's groupListType.
enum class GroupList : uint8_t { kEnds, kSizes, kIndicesAndSizes };

// Returns the groups of a list. Fails unless their indices are below `count`, and their sizes add
// up to at most `total`.
inline std::vector<Group> parse_group_list(IntArrayRef list, GroupList type, int64_t count,
                                           int64_t total) {
  const size_t step = type == GroupList::kIndicesAndSizes ? 2 : 1;
  std::vector<Group> groups;
  int64_t start = 0;
  for (size_t i = 0; i + step <= list.size(); i += step) {
    const int64_t index = step == 2 ? list[i] : static_cast<int64_t>(i);
    const int64_t value = list[i + step - 1];
    const int64_t before = type == GroupList::kEnds ? start : 0;
    TORCH_CHECK(index >= 0 && index < count, "the list of groups names group ", index, " of ",
                count);
    TORCH_CHECK(value >= before && value - before <= total - start, "the list of groups has ",
                value, " for group ", index, ", which starts at ", start, " of ", total);
    groups.push_back({index, start, value - before});
    start += value - before;
  }
  return groups;
}

}  // namespace emu
