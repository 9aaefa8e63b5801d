"""The lowest layer of the package: loading the extension, settings, dtypes, formats and hooks."""
