"""``--aan-encoder-cache``: a frozen encoder reads each training sentence once, however many epochs there are."""

import os
from tempfile import TemporaryFile

import numpy as np
import torch

from aan_plugin.errors import InputError
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.models.pretrained_layers import Encoded, padding_mask
from aan_plugin.plugin.training.criterions import Sample


class EncoderCache:
    """The states are bf16, in a file that has no name and so goes with the process."""

    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._offsets: dict[int, int] = {}  # by sentence

    @torch.no_grad()
    def encode(self, model: FolderModel, batch: Sample) -> Encoded:
        if any(weight.requires_grad for weight in model.encoder.parameters()):
            raise InputError("--aan-encoder-cache needs an encoder that does not learn, as with --aan-freeze")
        tokens, lengths = batch["net_input"]["src_tokens"], batch["net_input"]["src_lengths"]
        sentences = list(zip(batch["id"].tolist(), lengths.tolist(), strict=True))
        if any(number not in self._offsets for number, _ in sentences):
            states = model.encoder.eval()(tokens, lengths)["states"]
            for column, (number, length) in enumerate(sentences):
                if number not in self._offsets:
                    self._offsets[number] = self._file.seek(0, os.SEEK_END)
                    self._file.write(states[:length, column].bfloat16().cpu().view(torch.int16).numpy().tobytes())

        dim = model.spec.encoder.dim
        bits = np.zeros((tokens.shape[1], len(tokens), dim), np.int16)
        for column, (number, length) in enumerate(sentences):
            self._file.seek(self._offsets[number])
            bits[:length, column] = np.frombuffer(self._file.read(2 * length * dim), np.int16).reshape(length, dim)
        states = torch.from_numpy(bits).view(torch.bfloat16).to(model.encoder.embed_tokens.weight)
        return {"states": states, "mask": padding_mask(tokens, lengths)}
