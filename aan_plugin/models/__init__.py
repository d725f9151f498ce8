"""The fairseq models and architectures, which importing it registers; it may import engine, formats and modules."""

from aan_plugin.models import architectures, pretrained  # noqa: F401
from aan_plugin.models.transformer import AANTransformerModel

__all__ = ["AANTransformerModel"]
