"""The vendor's package carries torchair here."""

import torchair

__all__ = ["torchair"]
