"""Makes one kind of model from another: `aan import`, `aan export`, `aan convert`, and calibration."""
