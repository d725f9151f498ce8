"""transformers' `generate`, on the original."""

import torch
from transformers import AutoModelForSeq2SeqLM

from aan_plugin.workflow.bench.contract import BenchBatch, LoadedSystem, Setup
from aan_plugin.workflow.bench.subject import DTYPES, Subject
from aan_plugin.workflow.bench.systems.tokeniser import OriginalTokeniser


def load(subject: Subject, setup: Setup) -> LoadedSystem:
    assert subject.original is not None
    (name, revision), precision, search = subject.original, subject.float_precision(setup), subject.search
    text = OriginalTokeniser(subject)
    model = AutoModelForSeq2SeqLM.from_pretrained(
        name, revision=revision, dtype=DTYPES[precision], trust_remote_code=False
    )
    model.to(setup.device)
    # The benchmark sets the lengths and the forced pieces.
    model.generation_config.update(max_length=None, min_length=None, forced_bos_token_id=None, forced_eos_token_id=None)
    prefix = text.tokenizer.convert_tokens_to_ids([text.start, *text.forced])

    def tensor(rows: list[list[int]]) -> torch.Tensor:
        return torch.tensor(rows, device=setup.device)

    @torch.inference_mode()
    def decode(batches: list[BenchBatch], beam: int) -> list[str]:
        translations = []
        for lines, max_len, *_ in batches:
            found = model.generate(
                **text.tokenizer.pad({"input_ids": text.sources(lines)}, return_tensors="pt").to(setup.device),
                decoder_input_ids=tensor([prefix] * len(lines)),
                decoder_start_token_id=prefix[0],
                do_sample=False,
                num_beams=beam,
                length_penalty=search.lenpen if beam > 1 else 1.0,
                early_stopping=beam > 1,  # when `beam` hypotheses have ended, as the others stop
                no_repeat_ngram_size=search.no_repeat_ngram_size,
                min_new_tokens=1,
                max_new_tokens=max_len,
            )
            translations += text.decode(found[:, len(prefix) :].tolist())
        return translations

    @torch.inference_mode()
    def score(sources: list[str], targets: list[str]) -> list[list[float]]:
        found = []
        for source, target in zip(text.sources(sources), text.targets(targets), strict=True):
            # With a cache, FSMT would look at the last position alone.
            output = model(input_ids=tensor([source]), decoder_input_ids=tensor([prefix + target]), use_cache=False)
            log_probabilities = output.logits[0, len(prefix) - 1 :].float().log_softmax(-1)
            said = tensor([[*target, text.tokenizer.eos_token_id]])
            found.append(log_probabilities.gather(1, said.T)[:, 0].tolist())
        return found

    return LoadedSystem(precision, decode, score=score)
