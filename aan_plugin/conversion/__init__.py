"""Makes one kind of model from another: import, export, convert and calibrate; it may import engine, formats,
inference, models, modules, plugin and text.
"""
