"""The Average Attention Network: a fairseq plugin and a fast decoding engine.

Importing this package loads neither torch nor fairseq. Its architectures, task, criterion and optimiser are registered
with fairseq as soon as both packages have been imported, in either order.
"""

from typing import TYPE_CHECKING, Any

from aan_plugin import _registration
from aan_plugin.errors import InputError

if TYPE_CHECKING:
    from aan_plugin.inference.translator import Translation, Translator

__version__ = "0.2.0"
__all__ = ["InputError", "Translation", "Translator", "__version__"]


def __getattr__(name: str) -> Any:
    if name in ("Translation", "Translator"):
        from aan_plugin.inference import translator

        return getattr(translator, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_registration.register_with_fairseq()
