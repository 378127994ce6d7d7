"""The same model in onnxruntime, and texts to give it."""

# mypy: disable-error-code="import-not-found,import-untyped"

import math
import os
import random
from collections.abc import Sequence

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

LEAST_COSINE = 0.9999
ONNX_COPY = "Xenova/all-MiniLM-L6-v2"
VERSION: str = onnxruntime.__version__
# Each is one token.
WORDS = """the a of and to in river stone market engine winter garden signal paper window bridge
doctor music yellow quickly never ancient small builds carries finds opens measures under
between city ocean letter machine forest bread evening mountain question careful bright""".split()


def sentences(count: int, fewest_tokens: int, most_tokens: int) -> list[str]:
    """The same ones each time. The counts include the two tokens that the tokenizer adds."""
    dice = random.Random(count)
    lengths = [dice.randint(fewest_tokens, most_tokens) for _ in range(count)]
    return [" ".join(dice.choices(WORDS, k=length - 2)) for length in lengths]


def cosine(x: Sequence[float], y: Sequence[float]) -> float:
    return math.fsum(a * b for a, b in zip(x, y, strict=True)) / math.hypot(*x) / math.hypot(*y)


class Reference:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(hf_hub_download(ONNX_COPY, "tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = None
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        path = hf_hub_download(ONNX_COPY, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def tokens(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return self.run([self.tokens(text) for text in texts])

    def run(self, rows: Sequence[list[int]]) -> list[list[float]]:
        """One batch, padded to its longest row: masked mean pooling, then unit length."""
        ids = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, : len(row)] = row
            mask[index, : len(row)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        hidden = self.session.run(["last_hidden_state"], inputs)[0]
        sums = (mask[:, None, :].astype(np.float32) @ hidden)[:, 0]
        vectors: list[list[float]] = (sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist()
        return vectors


if __name__ == "__main__":
    Reference()  # Only fetches the model.
