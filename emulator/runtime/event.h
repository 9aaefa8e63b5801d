// The interface that all kinds of event implement.
#pragma once

#include <memory>
#include <mutex>

#include "emulator/runtime/capture.h"
#include "emulator/runtime/memory/shared_page.h"

namespace emu {

// Queued tasks may outlive their event, so they must not refer to it.
class Event {
 public:
  explicit Event(Device& device) : device(device) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  virtual ~Event() = default;

  virtual void record(Stream& stream) = 0;
  virtual void block(Stream& stream) = 0;
  virtual bool is_complete() = 0;
  // Returns false if the deadline passes first.
  virtual bool wait(Clock::time_point deadline);

  // These throw unless the kind of event supports them.
  virtual void reset(Stream& stream);
  virtual Clock::time_point time();
  virtual const SharedPage& page();

  Device& device;
  bool holds_slot = false;
};

// An ordinary event marks a position in a stream. An extended one, from aclrtCreateEventExWithFlag,
// may also mark one in a capture, but cannot be reset.
std::shared_ptr<Event> make_ordinary_event(Device& device, uint32_t flags, bool is_extended);
// An external event is a flag on the device, so a wait may be queued or captured before the record
// that satisfies it.
std::shared_ptr<Event> make_external_event(Device& device);
// An IPC event counts its records in a page that several processes map.
std::shared_ptr<Event> make_shared_event(Device& device, std::shared_ptr<SharedPage> page);

}  // namespace emu
