"""node2vec: a vector for each node, near those of the nodes that random walks meet with it."""

import math

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.extras import require
from flink_isca.motifs.network import Arcs

DIMENSIONS = 32
_WALK_LENGTH, _WALKS_PER_NODE = 20, 10
# A small graph needs more walks from each node, and a large one cannot afford as many.
_FEWEST_WALKS, _MOST_WALKS = 2000, 200_000
_CONTEXT = 4


def embed(arcs: Arcs, p: float, q: float, random: np.random.Generator) -> Array:
    """A unit vector for each node. Every node must have a way out."""
    word2vec = require("gensim.models.word2vec", "motifs")
    wanted = np.clip(_WALKS_PER_NODE * arcs.count, _FEWEST_WALKS, _MOST_WALKS)
    laps = math.ceil(wanted / arcs.count)
    walks = biased_walks(arcs, random.permutation(laps * arcs.count) % arcs.count, p, q, random)
    model = word2vec.Word2Vec(
        vector_size=DIMENSIONS,
        window=_CONTEXT,
        sg=1,
        min_count=1,
        sample=0,
        seed=int(random.integers(2**31)),
        workers=1,  # several would race, and a seed would no longer fix the result
    )
    model.build_vocab_from_freq(dict(enumerate(np.bincount(walks.ravel()).tolist())))
    model.train(map(np.ndarray.tolist, walks), total_examples=len(walks), epochs=1)
    vectors = model.wv.vectors[np.argsort(model.wv.index_to_key)].astype(float)
    vectors -= vectors.mean(axis=0)  # negative sampling pushes them all one way
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def biased_walks(
    arcs: Arcs, starts: Array, p: float, q: float, random: np.random.Generator
) -> Array:
    """A walk from each start, with the odds of a step back over `p`, and of one away over `q`.

    A step is drawn by weight, and drawn again if rejected, so no table of odds is needed.
    """
    walks = np.empty((_WALK_LENGTH, len(starts)), np.int64)
    walks[0], walks[1] = starts, arcs.step(starts, random)
    for before, here, after in zip(walks, walks[1:], walks[2:], strict=False):
        waiting = np.arange(len(starts))
        while len(waiting):
            after[waiting] = proposed = arcs.step(here[waiting], random)
            odds = np.where(arcs.has(before[waiting], proposed), 1, 1 / q)
            odds[proposed == before[waiting]] = 1 / p
            waiting = waiting[random.random(len(waiting)) * max(1, 1 / p, 1 / q) > odds]
    return walks.T
