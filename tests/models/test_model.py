import argparse

import pytest
import torch
from fairseq.models import ARCH_CONFIG_REGISTRY

from aan_plugin import InputError
from tests.helpers import padded, random_model, random_sources


@pytest.mark.parametrize(
    ("arch", "expected"),
    [
        ("transformer_aan", (6, 6, 512, 2048, 8, False, False)),
        ("transformer_aan_wmt_en_de", (6, 6, 512, 2048, 8, True, False)),
        ("transformer_aan_wmt_en_de_big", (6, 6, 1024, 4096, 16, True, False)),
        ("transformer_aan_iwslt_de_en", (6, 6, 512, 1024, 4, False, False)),
        ("transformer_aan_deep_shallow", (12, 2, 512, 2048, 8, False, False)),
        ("transformer_aan_tiny", (3, 3, 128, 512, 4, False, True)),
        ("transformer_aan_firefox_tiny", (6, 2, 256, 1536, 8, None, False)),
        ("transformer_aan_firefox_base_memory", (6, 4, 384, 1536, 8, None, False)),
        ("transformer_aan_firefox_base", (6, 2, 512, 2048, 8, None, False)),
    ],
)
def test_presets_never_change(arch, expected):
    """fairseq applies a preset again when it loads a checkpoint."""
    args = argparse.Namespace()
    ARCH_CONFIG_REGISTRY[arch](args)
    sizes = (args.encoder_layers, args.decoder_layers, args.decoder_embed_dim, args.decoder_ffn_embed_dim)
    assert (*sizes, args.decoder_attention_heads, args.aan_ffn, args.decoder_normalize_before) == expected
    assert (args.aan_mixer, args.aan_gate) == (("ssru", None) if "firefox" in arch else ("average", True))


@pytest.mark.parametrize("pre_norm", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"aan_average": "mask"}, *({"aan_mixer": m} for m in ("decay", "ssru", "projected"))]
)
def test_incremental_decoding_with_reordering_equals_the_whole_pass(options, pre_norm):
    model = random_model(0, decoder_normalize_before=pre_norm, **options).double()
    source, target = padded(random_sources(0, 4)), torch.randint(4, 30, (4, 6))
    encoded, state = model.encoder(source), {}
    for step in range(1, 7):
        if step == 4:
            order = torch.tensor([3, 1, 1])
            source, target, encoded = source[order], target[order], model.encoder.reorder_encoder_out(encoded, order)
            model.decoder.reorder_incremental_state_scripting(state, order)
        found = model.decoder(target[:, :step], encoded, incremental_state=state)[0]
        torch.testing.assert_close(found[:, 0], model(source, None, target)[0][:, step - 1], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"aan_mixer": "ssru", "aan_ffn": True}, "--aan-ffn"),
        ({"aan_mixer": "ssru", "aan_gate": False}, "--no-aan-gate"),
        ({"aan_mixer": "decay", "aan_average": "mask"}, "--aan-average"),
        ({"cross_self_attention": True}, "--cross-self-attention"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused_by_name(options, flag):
    with pytest.raises(InputError, match=flag):
        random_model(0, **options)
