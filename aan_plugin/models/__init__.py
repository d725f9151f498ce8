"""The fairseq model and its architectures. Importing this package registers them."""

from aan_plugin.models import architectures, pretrained  # noqa: F401
from aan_plugin.models.transformer import AANTransformerModel

__all__ = ["AANTransformerModel"]
