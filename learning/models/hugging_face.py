"""Reading the probabilities of names from a model of the `transformers` library."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

OPENING, CLOSING = 'I choose "', '".'
"""The answer around a name. Without its end, "ann" would also get the probability of "anna"."""


class HuggingFaceModel:
    """A model that continues text, by its name on the hub or its folder."""

    def __init__(self, name: str) -> None:
        try:
            import torch
            import transformers
        except ModuleNotFoundError as error:
            raise ValueError(
                f'{name} needs {error.name}. In a clone of koinesim: pip install ".[language]"'
            ) from error
        place = str(Path(name).expanduser()) if name.startswith("~") else name
        device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", "float32")
        try:
            self.network: Any = transformers.AutoModelForCausalLM.from_pretrained(
                place, dtype=dtype, trust_remote_code=False
            )
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                place, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(
                f"model: cannot load {name!r} as a Hugging Face model that continues text. {cause}"
            ) from error
        self.network.to(device)

    def __call__(self, prompt: str, names: Sequence[str]) -> dict[str, float]:
        """Return each name's share of the probability that the answer is one of them."""
        import torch

        is_chat, text = bool(self.tokenizer.chat_template), prompt + "\n"
        if is_chat:
            text = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True
            )
        # Whole texts are split into tokens, since a name's tokens depend on what surrounds it.
        texts = [text + OPENING + name + CLOSING for name in names]
        rows = self.tokenizer(texts, add_special_tokens=not is_chat)["input_ids"]
        if len(set(map(tuple, rows))) < len(names):
            raise ValueError(f"names: the model's tokens cannot tell {', '.join(names)} apart")
        differ = [len(set(column)) > 1 for column in zip(*rows, strict=False)]
        first, longest = differ.index(True), max(map(len, rows))
        if longest > getattr(self.network.config, "max_position_embeddings", longest):
            raise ValueError(f"prompt: {longest:,} tokens are more than this model can read")
        # No token looks ahead, so padding at the end changes nothing before it.
        padded = [row + row[-1:] * (longest - len(row)) for row in rows]
        tokens, kept = torch.tensor(padded, device=self.network.device), longest - first + 1
        with torch.inference_mode():
            output = self.network(
                tokens, attention_mask=torch.ones_like(tokens), logits_to_keep=kept
            )
        logs = output.logits[:, -kept:-1].double().log_softmax(-1)
        logs = logs.gather(2, tokens[:, first:, None])
        totals = torch.stack([logs[n, : len(row) - first].sum() for n, row in enumerate(rows)])
        return dict(zip(names, totals.softmax(0).tolist(), strict=True))
