"""The ``aan_translation`` task. Importing this package registers it with fairseq."""

from aan_plugin.tasks import translation  # noqa: F401
