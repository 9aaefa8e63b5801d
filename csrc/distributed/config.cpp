// The keys of hccl_config, with the field and the HCCL capability of each.
#include "csrc/distributed/config.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <utility>

#include "csrc/cann/hccl.h"

namespace npu::hccl {
namespace {

using Item = Config::value_type;

template <size_t kRoom>
void assign(char (&field)[kRoom], const Item& item) {
  const auto* text = std::get_if<std::string>(&item.second);
  TORCH_CHECK_TYPE(text != nullptr, "hccl_config[\"", item.first, "\"] must be a string.");
  TORCH_CHECK_VALUE(text->size() < kRoom, "hccl_config[\"", item.first, "\"] must be shorter than ",
                    kRoom, " bytes.");
  text->copy(field, text->size());
}

template <std::integral T>
void assign(T& field, const Item& item) {
  std::visit(
      [&]<class Value>(const Value& value) {
        if constexpr (std::integral<Value>) {
          TORCH_CHECK_VALUE(value >= 0 && std::in_range<T>(value), "hccl_config[\"", item.first,
                            "\"] must be from 0 to ", std::numeric_limits<T>::max(), ", not ",
                            value);
          field = static_cast<T>(value);
        } else {
          TORCH_CHECK_TYPE(false, "hccl_config[\"", item.first, "\"] must be an integer.");
        }
      },
      item.second);
}

struct Key {
  std::string_view name;
  void (*set)(HcclCommConfig&, const Item&);
  HcclCommConfigCapability needs = HCCL_COMM_CONFIG_BUFFER_SIZE;
};

template <auto kField>
void set(HcclCommConfig& config, const Item& item) {
  assign(config.*kField, item);
}

using C = HcclCommConfig;
constexpr Key kKeys[] = {
    {"group_name", set<&C::hcclCommName>},
    {"hccl_algo", set<&C::hcclAlgo>, HCCL_COMM_CONFIG_ALGO},
    {"hccl_buffer_name", set<&C::hcclBufferName>, HCCL_COMM_CONFIG_BUFFER_NAME},
    {"hccl_buffer_size", set<&C::hcclBufferSize>},
    {"hccl_exec_timeout", set<&C::hcclExecTimeOut>, HCCL_COMM_CONFIG_EXEC_TIMEOUT},
    {"hccl_job_id", set<&C::hcclJobID>, HCCL_COMM_CONFIG_JOBID},
    {"hccl_op_expansion_mode", set<&C::hcclOpExpansionMode>, HCCL_COMM_CONFIG_OP_EXPANSION_MODE},
    {"hccl_retry_enable", set<&C::hcclRetryEnable>, HCCL_COMM_CONFIG_RETRY},
    {"hccl_retry_params", set<&C::hcclRetryParams>, HCCL_COMM_CONFIG_RETRY},
    {"hccl_sdma_qos", set<&C::hcclQos>},
    {"hccl_world_rank_id", set<&C::hcclWorldRankID>, HCCL_COMM_CONFIG_WORLD_RANKID},
    {"qos_service_level", set<&C::hcclRdmaServiceLevel>},
    {"qos_traffic_class", set<&C::hcclRdmaTrafficClass>},
};

}  // namespace

HcclCommConfig to_hccl(const Config& config) {
  cann::load_hccl();
  const uint32_t known =
      cann::HcclGetCommConfigCapability ? cann::HcclGetCommConfigCapability() : 1;
  HcclCommConfig result;
  for (const Item& item : config) {
    const auto* key = std::ranges::find(kKeys, item.first, &Key::name);
    if (key == std::end(kKeys)) {
      std::string names;
      for (const Key& other : kKeys) names.append(names.empty() ? "" : ", ").append(other.name);
      TORCH_CHECK_VALUE(false, "hccl_config has no key \"", item.first, "\". Its keys are ", names);
    }
    TORCH_CHECK_NOT_IMPLEMENTED(key->needs < known, "hccl_config[\"", item.first,
                                "\"] needs a newer CANN than ", cann::version(), ".");
    key->set(result, item);
  }
  return result;
}

}  // namespace npu::hccl
