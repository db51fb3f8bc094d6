import msgspec
import numpy as np
import pyarrow as pa

from flink_isca.decode.words import encode_words
from flink_isca.limits import MOST_VALUES
from flink_isca.model.vocabulary import ABSENT, OTHER, Vocabulary


def ids_then(value, share, count=30_000):
    random = np.random.default_rng(0)
    is_value = (random.random(count) < share) & (np.arange(count) > count // 2)
    return encode_words(pa.array(np.where(is_value, value, np.arange(count).astype(str))))


def test_the_first_values_take_the_places_in_order():
    vocabulary = Vocabulary()
    places, arrivals = vocabulary.place(*encode_words(pa.array(["b", None, "a", "b"])))
    assert places.tolist() == [1, ABSENT, 2, 1]
    assert arrivals == [(0, 1, "b"), (2, 2, "a")]


def test_a_value_that_comes_late_and_grows_common_gets_a_place_among_endless_others():
    vocabulary, (codes, texts) = Vocabulary(), ids_then("late", 0.05)
    places, arrivals = vocabulary.place(codes, texts)
    assert [arrival.value for arrival in arrivals[MOST_VALUES:]] == ["late"]
    assert arrivals[-1].row < 16_000
    assert set(places[-1000:]) == {OTHER, arrivals[-1].place}
    assert len(msgspec.msgpack.encode(vocabulary)) < 2000


def test_places_do_not_depend_on_batches():
    whole, parted, (codes, texts) = Vocabulary(), Vocabulary(), ids_then("late", 0.2)
    places = [parted.place(part, texts)[0] for part in np.array_split(codes, 37)]
    assert np.concatenate(places).tolist() == whole.place(codes, texts)[0].tolist()
    assert parted == whole
