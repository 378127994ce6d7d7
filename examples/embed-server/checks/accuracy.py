"""Compares embed-server with onnxruntime, through the official OpenAI client."""

# mypy: disable-error-code="import-not-found"

import math
from collections.abc import Sequence

import openai

from reference import LEAST_COSINE, Reference, cosine, sentences
from server import parser, serving

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CASES = {
    "short": ["a", "Hello, world!", " ", "The quick brown fox jumps over the lazy dog."],
    "long": sentences(1, 512, 512),
    # onnxruntime pads these to the longest, and the server lays them end to end.
    "padded": ["yes", *sentences(1, 130, 130), "No [PAD] here.\t\n", *sentences(3, 3, 40)],
    "non-English": [
        "Les élèves déjeunent à côté de la forêt.",
        "Größere Straßenbahnen fahren später.",
        "Быстрая лиса прыгает через реку.",
        "今天的天气非常好，我们去公园吧。",
        "東京タワーはとても高いです。",
        "오늘 날씨가 좋습니다",
        "مرحبا بالعالم",
        "नमस्ते दुनिया",
        "🦀 e\u0301 \u0000\u200b ∑x²",
    ],
}


def check(name: str, found: Sequence[Sequence[float]], expected: list[list[float]]) -> None:
    cosines = [cosine(x, y) for x, y in zip(found, expected, strict=True)]
    print(f"{name:12} {len(found)} texts, 1 - cosine <= {1 - min(cosines):.1e}")
    assert all(value >= LEAST_COSINE for value in cosines), cosines
    assert all(abs(math.hypot(*vector) - 1) < 1e-5 for vector in found)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--device", default="cpu")
    options = arguments.parse_args()
    reference = Reference()
    assert len(reference.tokens(CASES["long"][0])) == 512
    with serving(options.binary, "--device", options.device, "--deadline-ms", "300000") as server:
        print(server.call("GET", "/health").json())
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)
        for name, texts in CASES.items():
            raw = client.embeddings.with_raw_response.create(model=MODEL, input=texts)
            assert isinstance(raw.http_response.json()["data"][0]["embedding"], str), "not base64"
            answer = raw.parse()
            check(name, [item.embedding for item in answer.data], reference.embed(texts))
            tokens = sum(len(reference.tokens(text)) for text in texts)
            assert (answer.model, answer.usage.prompt_tokens) == (MODEL, tokens)

        text = "One string, as floats."
        answer = client.embeddings.create(model=MODEL, input=text, encoding_format="float")
        check("floats", [item.embedding for item in answer.data], reference.embed([text]))
        assert [model.id for model in client.models.list()] == [MODEL]
        try:
            client.embeddings.create(model=MODEL, input=["fine", ""])
        except openai.BadRequestError as error:
            assert "input 1 is empty" in error.message
        else:
            raise AssertionError("an empty input was accepted")


if __name__ == "__main__":
    main()
