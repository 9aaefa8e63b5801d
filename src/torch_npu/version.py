"""The package's version, and the commit from which it was built."""

from importlib import metadata

from torch_npu._built_for import GIT_VERSION

__version__ = metadata.version("torch-npu")
git_version = GIT_VERSION
"""The commit's hash, or "Unknown" if the sources were not in a Git repository."""
