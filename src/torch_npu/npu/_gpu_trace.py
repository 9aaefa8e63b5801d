"""Torch calls these, by these names, for what the runtime reports to its trace hooks."""

from torch._utils import CallbackRegistry

EventDeletionCallbacks: CallbackRegistry[int] = CallbackRegistry("NPU event deletion")
EventRecordCallbacks: CallbackRegistry[int, int] = CallbackRegistry("NPU event record")
EventWaitCallbacks: CallbackRegistry[int, int] = CallbackRegistry("NPU event wait")
EventSynchronizationCallbacks: CallbackRegistry[int] = CallbackRegistry("NPU event synchronization")
StreamSynchronizationCallbacks: CallbackRegistry[int] = CallbackRegistry(
    "NPU stream synchronization"
)
MemoryDeallocationCallbacks: CallbackRegistry[int] = CallbackRegistry("NPU memory deallocation")
