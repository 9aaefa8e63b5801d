// What the rest of the runtime needs to know about graph capture.
#pragma once

#include <optional>

#include "emulator/runtime/model.h"

namespace emu::capture {

// Where in a capture an event was recorded.
struct Point {
  std::weak_ptr<Model> model;
  Model::Counts counts;
};

bool is_capturing(const Stream& stream);

// `action` completes "a stream cannot be ...".
void refuse_if_capturing(const Stream& stream, const char* action);

// For calls that act at once: throws, and spoils the capture, if some capture's mode bans them.
void refuse_unsafe_call(const char* name);

// False if the stream is neither capturing nor updating a task group after all.
bool take(Stream& stream, Task* task, bool is_operator);

// Nothing if the stream is not capturing.
std::optional<Point> record(const Stream& stream);
// Draws the stream into the point's capture.
void wait(Stream& stream, const Point& point);

}  // namespace emu::capture
