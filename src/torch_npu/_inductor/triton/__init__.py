"""Adapts Inductor's Triton generator to Huawei's compiler and to the NPU's vector cores.

`operators` chooses what Inductor may fuse. For each fusion, `axes` finds the loops, `steps` records
the body, and `plan` chooses the tiles. `kernel` then writes it in Triton, and `formula` as aclnn
calls. At run time `launcher` chooses the block sizes, and has `verification` compare the two.
"""
