"""The formulas that fused operators replace. Each function looks at the node that ends one."""
