"""The path under which the vendor's wheel registers its ATB operators."""
