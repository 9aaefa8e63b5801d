// The Kineto plugin that gives the device's activities to torch.profiler.
#include <unistd.h>

#include <map>

#include "csrc/cann/loader.h"
#include "csrc/compat/kineto.h"
#include "csrc/stream/activity.h"

namespace npu {
namespace {

using libkineto::ActivityType;
using libkineto::GenericTraceActivity;

// Kineto does not escape the text that it writes into its JSON.
std::string json_safe(std::string text) {
  std::ranges::replace(text, '"', '\'');
  std::ranges::replace(text, '\\', '/');
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' '; }, ' ');
  return text;
}

ActivityType type_on_device(Activity::Kind kind) {
  if (kind == Activity::kRange) return ActivityType::GPU_USER_ANNOTATION;
  return kind == Activity::kCopy ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL;
}

class Session final : public libkineto::IActivityProfilerSession {
 public:
  void start() override { Activity::start_recording(); }
  void stop() override { records_ = Activity::stop_recording(); }
  std::vector<std::string> errors() override { return {}; }

  void pushCorrelationId(uint64_t id) override { Activity::correlation_ids().push_back(id); }
  void popCorrelationId() override {
    if (!Activity::correlation_ids().empty()) Activity::correlation_ids().pop_back();
  }

  void processTrace(libkineto::ActivityLogger& logger) override {
    processTrace(logger, [](int32_t) { return nullptr; }, 0, 0);
  }

  void processTrace(libkineto::ActivityLogger& logger, libkineto::getLinkedActivityCallback find,
                    int64_t start, int64_t /*end*/) override {
    std::map<DeviceIndex, std::set<c10::StreamId>> streams;
    for (const Activity::Record& record : records_) {
      const bool is_range = record.kind == Activity::kRange;
      add(record, is_range ? nullptr : find(static_cast<int32_t>(record.correlation_id)));
      if (record.stream) streams[record.stream->device().index()].insert(record.stream->id());
    }
    for (const auto& activity : buffer_->activities) logger.handleGenericActivity(*activity);
    for (const auto& [device, ids] : streams) {
      const std::string name = c10::str("NPU ", +device, cann::is_emulated() ? " (emulated)" : "");
      logger.handleDeviceInfo({device, kBelowHost + device, name, chip().name}, start);
      for (const c10::StreamId id : ids)
        logger.handleResourceInfo({id, id, device, c10::str("stream ", id)}, start);
    }
  }

  // There may be several devices, so processTrace describes them instead.
  std::unique_ptr<libkineto::DeviceInfo> getDeviceInfo() override { return nullptr; }
  std::vector<libkineto::ResourceInfo> getResourceInfos() override { return {}; }
  std::unique_ptr<libkineto::CpuTraceBuffer> getTraceBuffer() override {
    return std::move(buffer_);
  }

 private:
  static constexpr int64_t kBelowHost = 5'000'000;  // sorts devices after every process id

  void add(const Activity::Record& record, const libkineto::ITraceActivity* correlation_id) {
    // Offset so that it cannot collide with the ids of torch's own operators.
    const auto id = static_cast<int32_t>((1U << 30) + buffer_->activities.size());
    const auto make = [&](ActivityType type, Activity::Span span) -> GenericTraceActivity& {
      buffer_->emplace_activity(buffer_->span, type, json_safe(record.name));
      GenericTraceActivity& activity = *buffer_->activities.back();
      activity.id = id;
      activity.startTime = span.begin;
      activity.endTime = span.end;
      activity.linked = correlation_id;
      activity.addMetadata("correlation", id);
      for (const auto& [key, value] : record.details)
        activity.addMetadataQuoted(key, json_safe(value));
      if (record.stream) {
        activity.flow.id = id;
        activity.flow.type = libkineto::kLinkAsyncCpuGpu;
      }
      return activity;
    };
    GenericTraceActivity& host =
        make(record.kind == Activity::kRange ? ActivityType::USER_ANNOTATION
                                             : ActivityType::PRIVATEUSE1_RUNTIME,
             record.on_host);
    host.device = getpid();
    host.resource = host.threadId = record.thread;
    host.flow.start = 1;
    if (!record.stream) return;
    GenericTraceActivity& device = make(type_on_device(record.kind), record.on_device);
    device.device = +record.stream->device().index();
    device.resource = static_cast<int32_t>(record.stream->id());
    device.addMetadata("device", device.device);
    device.addMetadata("stream", device.resource);
    device.addMetadataQuoted("timed on", cann::is_emulated() ? "emulator" : "card");
  }

  std::vector<Activity::Record> records_;
  std::unique_ptr<libkineto::CpuTraceBuffer> buffer_ =
      std::make_unique<libkineto::CpuTraceBuffer>();
};

class Profiler final : public libkineto::IActivityProfiler {
 public:
  const std::string& name() const override { return name_; }
  const std::set<ActivityType>& availableActivities() const override { return types_; }

  std::unique_ptr<libkineto::IActivityProfilerSession> configure(
      const std::set<ActivityType>& wanted, const libkineto::Config& /*config*/) override {
    return wanted.contains(ActivityType::CONCURRENT_KERNEL) ? std::make_unique<Session>() : nullptr;
  }

  std::unique_ptr<libkineto::IActivityProfilerSession> configure(
      int64_t /*start*/, int64_t /*duration*/, const std::set<ActivityType>& wanted,
      const libkineto::Config& config) override {
    return configure(wanted, config);
  }

 private:
  std::string name_ = "npu";
  std::set<ActivityType> types_{ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY,
                                ActivityType::GPU_USER_ANNOTATION,
                                ActivityType::PRIVATEUSE1_RUNTIME};
};

REGISTER_PRIVATEUSE1_PROFILER(Profiler);

}  // namespace
}  // namespace npu
