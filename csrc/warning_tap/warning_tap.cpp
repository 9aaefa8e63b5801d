// Shows `torch-npu check --vendor` each warning of the vendor's wheel, at the moment it is issued.
//
// That wheel prints most warnings from C++, where Python's `warnings` module never sees them. When
// this library is loaded globally before the wheel, the wheel's calls of two functions of c10 are
// bound to the definitions here.
#include <c10/util/Exception.h>

#include <atomic>
#include <iostream>

namespace {

using Listener = void (*)(const char* message);

std::atomic<Listener> listener = nullptr;

void notify(const c10::Warning& warning) {
  if (const Listener current = listener.load()) current(warning.msg().c_str());
}

}  // namespace

// The listener is called on the thread that warns. Null removes it.
extern "C" void listen_to_warnings(Listener function) { listener = function; }

void c10::WarningHandler::process(const Warning& warning) {
  notify(warning);
  std::cerr << "Warning: " + warning.msg() + "\n";
}

void c10::warn(const Warning& warning) {
  notify(warning);
  WarningUtils::get_warning_handler()->process(warning);
}
