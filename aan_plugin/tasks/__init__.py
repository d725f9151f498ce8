"""The tasks ``aan_translation`` and ``aan_multilingual``. Importing this package registers them with fairseq."""

from aan_plugin.tasks import multilingual, translation  # noqa: F401
