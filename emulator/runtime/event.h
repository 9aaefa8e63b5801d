#pragma once

#include <memory>
#include <mutex>

#include "emulator/runtime/capture.h"
#include "emulator/runtime/memory/shared_page.h"

namespace emu {

// What each kind of event does for CANN's calls. Tasks may outlive the event.
class Event {
 public:
  explicit Event(Device& device) : device(device) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  virtual ~Event() = default;

  virtual void record(Stream& stream) = 0;
  virtual void block(Stream& stream) = 0;
  virtual bool is_complete() = 0;
  // False if the deadline came first.
  virtual bool wait(Clock::time_point deadline);

  // These throw unless the kind has them.
  virtual void reset(Stream& stream);
  virtual Clock::time_point time();
  virtual const SharedPage& page();

  Device& device;
  bool holds_slot = false;
};

// A position in a stream, or in a capture.
std::shared_ptr<Event> make_ordinary_event(Device& device, uint32_t flags, bool resettable);
// A flag on the device: a wait may be queued, or captured, before the record that ends it.
std::shared_ptr<Event> make_external_event(Device& device);
// Counts of records in a page that several processes map.
std::shared_ptr<Event> make_shared_event(Device& device, std::shared_ptr<SharedPage> page);

}  // namespace emu
