// What the rest of the runtime needs to know about graph capture.
#pragma once

#include <optional>

#include "emulator/runtime/model.h"

namespace emu::capture {

// The point in a capture at which an event was recorded.
struct Point {
  std::weak_ptr<Model> model;
  Model::Counts counts;
};

bool is_capturing(const Stream& stream);

// Throws if the stream is capturing. `action` completes the message "a stream cannot be ...".
void refuse_if_capturing(const Stream& stream, const char* action);

// For synchronous calls. If the mode of some capture forbids them, this invalidates that capture
// and throws.
void refuse_unsafe_call(const char* name);

// Adds the task to the stream's capture or task group update. Returns false if the stream has
// neither.
bool intercept(Stream& stream, Task* task, bool is_operator);

// Returns nothing if the stream is not capturing.
std::optional<Point> record(const Stream& stream);
// Makes the stream wait for the point, joining that capture if it has not yet.
void wait(Stream& stream, const Point& point);

}  // namespace emu::capture
