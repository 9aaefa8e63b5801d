// The first-phase checks of fused collectives that the .ini files cannot express.
#include "abi/aclnn/collective.h"

#include <bit>

#include "emulator/opapi/arguments.h"
#include "emulator/ops/collective/collective_kernel.h"
#include "generated/collective.h"

namespace emu {
namespace {

// Returns the communicator that the call names. Refuses a world size or a rank that differs from
// it.
std::unique_ptr<hccl::Group> check_communicator(const Arguments& a) {
  std::unique_ptr<hccl::Group> group = find_group(a.text("group|groupEp"));
  const int64_t ranks = group->size();
  for (const ParameterName name : ParameterNames{"worldSize", "epWorldSize"}) {
    if (!a.has(name)) continue;
    refuse_unless(a.integer(name) == ranks, name, " is ", a.integer(name),
                  ", but the communicator has ", ranks, " ranks");
  }
  if (a.has("epRankId")) {
    refuse_unless(a.integer("epRankId") == group->rank(), "epRankId is ", a.integer("epRankId"),
                  ", but this is rank ", group->rank(), " of the communicator");
  }
  return group;
}

void check_world_size(int64_t ranks, int64_t least) {
  const Family family = operator_settings().chip.family;
  const int64_t most = family == Family::kA2 ? 8 : family == Family::kA3 ? 32 : 64;
  refuse_unless(ranks >= least && ranks <= most && std::has_single_bit<uint64_t>(ranks),
                "it requires a power of two from ", least, " to ", most,
                " of ranks, but the communicator has ", ranks);
}

void check_all_reduce(const Arguments& a) { check_world_size(check_communicator(a)->size(), 1); }

// `shard` must have one rank's share of the rows of `whole`.
void check_sharded_rows(const Arguments& a, ParameterName whole, ParameterName shard) {
  const int64_t ranks = check_communicator(a)->size();
  check_world_size(ranks, 2);
  refuse_unless(a.sizes(whole)[0] == a.sizes(shard)[0] * ranks, whole, " has ", a.sizes(whole)[0],
                " rows and ", shard, " has ", a.sizes(shard)[0], ", but the communicator has ",
                ranks, " ranks");
}

void check_counts(const Arguments& a, ParameterName counts, ParameterName tensor) {
  const int64_t rows = a.sizes(tensor)[0];
  int64_t total = 0;
  for (const int64_t count : a.integers(counts)) {
    refuse_unless(count >= 0 && count <= rows, counts, " holds ", count, ", but ", tensor, " has ",
                  rows, " rows");
    total += count;
  }
  refuse_unless(total == rows, counts, " adds up to ", total, ", but ", tensor, " has ", rows,
                " rows");
}

void check_all_to_all(const Arguments& a, ParameterName output) {
  check_communicator(a);
  check_counts(a, "sendCounts", "gmmX");
  check_counts(a, "recvCounts", output);
}

// The card stages the rows of `tokens` in the communicator's buffer.
void check_buffer_size(const Arguments& a, ParameterName tokens) {
  const auto group = check_communicator(a);
  const int64_t ranks = group->size();
  const int64_t slots = a.sizes("expertIds")[1];
  const int64_t batch = std::max(a.integer("globalBs") / ranks, a.sizes("expertIds")[0]);
  const int64_t experts = a.integer("moeExpertNum") / (ranks - a.integer("sharedExpertRankNum"));
  const int64_t row = 2 * a.sizes(tokens)[1];
  const int64_t half = operator_settings().chip.family == Family::kA2
                           ? batch * ranks * std::min(experts, slots) * row + (2 << 20)
                           : batch * (ranks * experts * round_up(round_up(row, 32) + 64, 512) +
                                      (slots + a.integer("sharedExpertNum")) * round_up(row, 512));
  refuse_unless(std::cmp_less_equal(2 * half, group->buffer_bytes()),
                "it requires an HCCL_BUFFSIZE of ", round_up(2 * half, 1 << 20) >> 20,
                " MiB, but the communicator has ", group->buffer_bytes() >> 20);
}

void check_dispatch(const Arguments& a) { check_buffer_size(a, "x"); }
void check_combine(const Arguments& a) { check_buffer_size(a, "expandX"); }

}  // namespace

CHECK_ARGUMENTS(MatmulAllReduce, check_all_reduce);
CHECK_ARGUMENTS(MatmulAllReduceV2, check_all_reduce);
CHECK_ARGUMENTS(QuantMatmulAllReduce, check_all_reduce);
CHECK_ARGUMENTS(QuantMatmulAllReduceV2, check_all_reduce);
CHECK_ARGUMENTS(QuantMatmulAllReduceV3, check_all_reduce);
CHECK_ARGUMENTS(QuantMatmulAllReduceV4, check_all_reduce);
CHECK_ARGUMENTS(WeightQuantMatmulAllReduce, check_all_reduce);
CHECK_ARGUMENTS(AllGatherMatmul, [](const Arguments& a) { check_sharded_rows(a, "output", "x1"); });
CHECK_ARGUMENTS(MatmulReduceScatter,
                [](const Arguments& a) { check_sharded_rows(a, "x1", "output"); });
CHECK_ARGUMENTS(AlltoAllvGroupedMatMul, [](const Arguments& a) { check_all_to_all(a, "gmmY"); });
CHECK_ARGUMENTS(GroupedMatMulAlltoAllv, [](const Arguments& a) { check_all_to_all(a, "y"); });

CHECK_ARGUMENTS(MoeDistributeDispatch, check_dispatch);
CHECK_ARGUMENTS(MoeDistributeDispatchV2, check_dispatch);
CHECK_ARGUMENTS(MoeDistributeDispatchV3, check_dispatch);
CHECK_ARGUMENTS(MoeDistributeCombine, check_combine);
CHECK_ARGUMENTS(MoeDistributeCombineV2, check_combine);
CHECK_ARGUMENTS(MoeDistributeCombineV3, check_combine);
CHECK_ARGUMENTS(MoeDistributeCombineAddRmsNorm, check_combine);
CHECK_ARGUMENTS(MoeDistributeCombineAddRmsNormV2, check_combine);
CHECK_ARGUMENTS(AttentionToFFN, check_communicator);

}  // namespace emu
