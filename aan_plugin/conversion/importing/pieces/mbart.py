"""mBART-25, mBART-50 and NLLB: fairseq's four specials, sentencepiece's pieces, the languages' codes, and the mask."""

import re
from collections.abc import Sequence

from aan_plugin.conversion.importing.pieces.files import TokeniserFiles
from aan_plugin.conversion.importing.pieces.imported import ImportedSides, ImportedText
from aan_plugin.conversion.importing.pieces.multilingual import TAG_FIRST, TAG_LAST, tagged
from aan_plugin.conversion.importing.pieces.tables import Table, either_table, extended
from aan_plugin.text.vocabulary import SPECIALS

_MBART_CODE = re.compile(r"([a-z]{2,3}_[A-Z]{2})")
_NLLB_CODE = re.compile(r"([a-z]{3}_[A-Z][a-z]{3})")
_FIRST_25 = (
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT lv_LV my_MM ne_NP nl_XX "
    "ro_RO ru_RU si_LK tr_TR vi_VN zh_CN"
)
_LATER = (
    "af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN "
    "te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI"
)
_OWN_SPECIALS = 3  # sentencepiece's first pieces: <unk>, <s> and </s>


def read_25(files: TokeniserFiles) -> ImportedText:
    sides = ImportedSides(files, _table(files, _FIRST_25.split(), _MBART_CODE))
    return tagged(files, sides, _MBART_CODE, TAG_LAST, starts_from_tag=True)


def read_50(files: TokeniserFiles) -> ImportedText:
    sides = ImportedSides(files, _table(files, f"{_FIRST_25} {_LATER}".split(), _MBART_CODE))
    return tagged(files, sides, _MBART_CODE, TAG_FIRST)


def read_nllb(files: TokeniserFiles) -> ImportedText:
    source = TAG_LAST if files.setting("legacy_behaviour", bool) else TAG_FIRST
    sides = ImportedSides(files, _table(files, files.listed_specials, _NLLB_CODE), may_tidy=False)
    return tagged(files, sides, _NLLB_CODE, source)


def _table(files: TokeniserFiles, codes: Sequence[str], code: re.Pattern[str]) -> Table:
    def in_fairseq_order(table: Table) -> Table:
        pieces = [*SPECIALS, *list(table.pieces.values())[_OWN_SPECIALS:]]
        return extended(table._replace(pieces=dict(enumerate(pieces))), [*codes, "<mask>"])

    return either_table(files, "sentencepiece.bpe.model", in_fairseq_order, code)
