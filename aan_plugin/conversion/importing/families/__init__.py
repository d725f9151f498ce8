"""One file for each family of models. Each `plan` takes the config and the names of the stored weights."""

from collections.abc import Callable, Collection

from aan_plugin.conversion.importing.config import Config
from aan_plugin.conversion.importing.families import bart, fsmt, m2m100, marian, t5
from aan_plugin.conversion.importing.plan import ImportPlan

# By config.json's model_type.
FAMILIES: dict[str, Callable[[Config, Collection[str]], ImportPlan]] = {
    "marian": marian.plan,
    "m2m_100": m2m100.plan,
    "bart": bart.plan,
    "mbart": bart.plan,
    "fsmt": fsmt.plan,
    "t5": t5.plan,
}
