"""The `shrink` benchmark's own decoding gives the replies of `generate`."""

import torch

from benchmarks.shrinking import generation

SYSTEM = "You answer the guests of a hotel."
INPUTS = ["Hi", "Is there a room for three nights in May?", "Where do I park?", "Thanks", "Hi all"]


def test_rows_side_by_side_get_the_replies_that_they_get_alone(tiny_chat, tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "PRECISION", "float32")
    monkeypatch.setattr(generation, "BATCH", 3)
    chat = generation.Chat(str(tiny_chat), tmp_path)

    def alone(text):
        ids = chat.tokenizer.encode(chat._rendered(SYSTEM, text), add_special_tokens=False)
        given = {"inputs": torch.tensor([ids]), "attention_mask": torch.ones(1, len(ids)).long()}
        output = chat.model.generate(**given, do_sample=False, max_new_tokens=12)
        return output[0, len(ids) :].tolist()

    # A random model never ends by itself, so one row's fifth token is made the end.
    end = chat.model.generation_config.eos_token_id = alone(INPUTS[1])[4]
    expected = [[token for token in alone(text) if token != end] for text in INPUTS]
    assert len(set(map(len, expected))) > 1
    texts = chat.tokenizer.batch_decode(expected, skip_special_tokens=True)
    assert chat.replies(SYSTEM, INPUTS, 12) == [text.strip() for text in texts]
