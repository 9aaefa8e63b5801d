// The system calls that name files, and how each is redirected.
#pragma once

#include "csrc/overlay/tracee.h"
#include "csrc/overlay/view.h"

namespace overlay {

// From now on this process and its descendants stop for their tracer at those calls. Without a
// tracer the calls fail. Calls that could change a file without the tracer seeing it always fail.
void install_filter();

// Handles a thread that has stopped at such a call.
void redirect_call(Tracee& tracee, View& view);

}  // namespace overlay
