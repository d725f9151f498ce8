"""fairseq's own search, on ids."""

import torch
from fairseq.data.data_utils import collate_tokens
from fairseq.sequence_generator import SequenceGenerator

from aan_plugin.engine.spec import PAD
from aan_plugin.workflow.bench.contract import BenchBatch, LoadedSystem, Setup
from aan_plugin.workflow.bench.subject import DTYPES, Subject


def load(subject: Subject, setup: Setup, cached: bool = True) -> LoadedSystem:
    precision = subject.float_precision(setup)
    model = subject.fairseq_model().to(setup.device, DTYPES[precision])
    model.make_generation_fast_(need_attn=False)
    if not cached:
        # The whole prefix goes through the layers at every step, but only its last position through the softmax.
        project = model.decoder.output_layer
        model.decoder.output_layer = lambda features: project(features[:, -1:])

    def decode(batches: list[BenchBatch], beam: int) -> list[list[int]]:
        outputs = []
        for batch in batches:
            limit = min(batch.max_len, model.max_decoder_positions() - 1)
            min_len = limit if batch.forced else 1
            generator = SequenceGenerator([model], model.decoder.dictionary, beam, 0, limit, min_len=min_len)
            generator.model.has_incremental = cached
            tokens = collate_tokens(list(map(torch.tensor, batch.sources)), PAD, left_pad=True).to(setup.device)
            sample = {"net_input": {"src_tokens": tokens, "src_lengths": tokens.ne(PAD).sum(1)}}
            outputs += [hypotheses[0]["tokens"].tolist() for hypotheses in generator.generate([model], sample)]
        return outputs

    return LoadedSystem(precision, decode)
