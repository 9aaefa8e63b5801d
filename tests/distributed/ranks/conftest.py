"""Joins the launcher's job, if there is one, before the tests are collected."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist

if "RANK" in os.environ:
    device = torch.device("npu", int(os.environ["LOCAL_RANK"]))
    torch.npu.set_device(device)
    dist.init_process_group("hccl", device_id=device, timeout=timedelta(seconds=60))


def pytest_sessionfinish():
    if dist.is_initialized():
        dist.destroy_process_group()
