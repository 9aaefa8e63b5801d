"""What `torch-npu check` runs inside a script's processes, under our adapter or the vendor's.

Nothing here may import torch_npu's own modules, since the vendor's wheel has other ones.
"""
