import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from promptshear.models.base import Query, ScoreLabels
from promptshear.models.cluster.sharding import shard
from tests.models.local.plain import chat

QUESTION = ScoreLabels(("a", "b"))


def queries(prompts, rows):
    return [Query(chat(f"{prompt} {{text}}", row), QUESTION) for row in rows for prompt in prompts]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.text("ab ", max_size=9), min_size=1, max_size=20), st.integers(1, 9), st.booleans()
)
def test_each_query_is_in_one_shard(rows, count, shares):
    shards = shard(queries(["Say"], rows), count, shares)
    assert sorted(place for own in shards for place in own) == list(range(len(rows)))
    assert len(shards) <= count and all(shards)


def test_prompts_stay_whole_when_they_divide_evenly():
    prompts = [f"{number} is a long opening" * 9 for number in range(8)]
    shards = shard(queries(prompts, ["warm", "cold", "dull"]), 4, shares_prefixes=True)
    assert [sorted({place % 8 for place in own}) for own in shards] == np.reshape(
        range(8), (4, 2)
    ).tolist()


def test_one_prompt_is_cut_by_its_rows_work():
    rows = ["a" * 300, *(letter * 100 for letter in "bcd")]
    assert shard(queries(["Say"], rows), 2, shares_prefixes=True) == [[0], [1, 2, 3]]
