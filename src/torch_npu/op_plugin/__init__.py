"""A package path of the vendor's wheel that other projects import."""
