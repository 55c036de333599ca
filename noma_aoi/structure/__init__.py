"""What a policy does and what that costs: action values, thresholds, validation and tables."""
