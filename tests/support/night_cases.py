"""Four families of two cases. Each case's input is named after it, so that an adapter can tell them apart."""

import numpy as np

from conformance.authoring import Example, family, model

for letter in "abcd":

    @family(letter, number=("1", "2"))
    def case(draw, number, letter=letter):
        name = letter + number
        graph = f"g (float[3] {name}) => (float[3] y) {{ y = Abs({name}) }}"
        return Example(model(graph, 14), [{name: draw.array([3])}], np.abs)
