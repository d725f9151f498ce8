"""The tasks ``aan_translation``, ``aan_multilingual`` and ``aan_folder``. Importing this package registers them."""

from aan_plugin.plugin.tasks import folder, multilingual, translation  # noqa: F401
