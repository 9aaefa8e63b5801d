"""`python -m torch_npu` is the torch-npu command."""

from torch_npu_tools.cli import main

if __name__ == "__main__":
    main()
