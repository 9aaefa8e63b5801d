// Task groups: runs of captured operators that can be replaced after the capture has ended.
#pragma once

#include "csrc/stream/capture.h"

namespace npu {

struct TaskGroup {
  aclrtTaskGrp handle;
  std::weak_ptr<Capture> capture;
  // Holds the workspaces of updates, which must live as long as the graph. The groups of one stream
  // share a pool.
  c10::MempoolId_t pool;
};

// The operators that are captured between these two calls form a group.
void begin_task_group(Stream stream);
TaskGroup end_task_group(Stream stream);
// The operators that are launched between these two calls replace those of the group.
void begin_task_update(Stream stream, const TaskGroup& group);
void end_task_update(Stream stream);

}  // namespace npu
