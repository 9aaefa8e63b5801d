"""Offers `torchair` under the path at which the vendor's package has it."""

import torchair

__all__ = ["torchair"]
