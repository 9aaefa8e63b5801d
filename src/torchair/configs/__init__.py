"""TorchAir's configuration."""
