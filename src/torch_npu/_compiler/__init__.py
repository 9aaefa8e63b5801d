"""torch.compile with only what every CANN offers: fused aclnn operators and graph replay."""
