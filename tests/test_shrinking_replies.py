"""The replies that grade `shrink` from outside are those that `generate` gives."""

import torch

from benchmarks.shrinking import generation


def test_rows_that_share_a_sequence_reply_as_they_do_alone(tiny_chat, tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "BATCH", 3)
    monkeypatch.setattr(generation, "PRECISION", "float32")
    chat = generation.Chat(tiny_chat, tmp_path)
    inputs = [f"Where is my {'big ' * number}lamp?" for number in range(7)]

    def alone(text):
        rendered = chat._rendered("Be brief.", text)
        ids = torch.tensor([chat.tokenizer.encode(rendered, add_special_tokens=False)])
        options = {"attention_mask": torch.ones_like(ids), "do_sample": False, "max_new_tokens": 8}
        return chat.model.generate(ids, **options)[0, ids.shape[1] :].tolist()

    # Some rows end early, so that others join a batch that is under way.
    ends = [alone(inputs[0])[2], alone(inputs[4])[4]]
    chat.model.generation_config.eos_token_id = ends
    written = [[token for token in alone(text) if token not in ends] for text in inputs]
    assert len(set(map(len, written))) > 1
    expected = [chat.tokenizer.decode(own, skip_special_tokens=True).strip() for own in written]
    assert chat.replies("Be brief.", inputs, 8) == expected
