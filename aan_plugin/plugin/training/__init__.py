"""Criterions and training speed. Importing this package registers them with fairseq."""

from aan_plugin.plugin.training import criterions, distillation, optimizer, soap  # noqa: F401
