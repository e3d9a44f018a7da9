"""A fixed sample of the graphs that `onnx-conformance fuzz` explores. Every third one is static."""

from conformance.authoring import Draw, Example, family, random_graph


@family("models/random", seed=range(300), quick=lambda p: p["seed"] < 4)
def random(draw: Draw, seed: int) -> Example:
    return random_graph(draw, symbolic=seed % 3 != 0)
