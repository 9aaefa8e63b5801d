"""The lowest layer of the Python package: loading the extension, settings, dtypes and formats."""
