"""Learning what an importer keeps failing, so that its time goes to graphs that it runs."""

from collections import Counter

from conformance.authoring.random.graph import Form, Graph

_FAILURES_OF_A_FORM = 2
_FAILURES_OF_AN_OPERATOR = 3
_RETRY_EVERY = 4


class Avoidance:
    def __init__(self) -> None:
        self._passed: Counter[Form] = Counter()
        self._failed: Counter[Form] = Counter()
        self.seen: set[str] = set()
        """The importer has given outputs for each of these operators."""
        self._refused: Counter[str] = Counter()

    def passed(self, graph: Graph) -> None:
        self._passed.update({node.form for node in graph.nodes})

    def refused_alone(self, operator: str) -> None:
        self._refused[operator] += 1

    def is_worth_a_probe(self, operator: str, number: int) -> bool:
        """Says whether to try an operator alone before the graph of this number. A refused one waits for its turn."""
        refusals = self._refused[operator]
        is_due = not refusals or (refusals < _FAILURES_OF_AN_OPERATOR and number % _RETRY_EVERY == 0)
        return operator not in self.seen and is_due

    def failed(self, form: Form) -> None:
        self._failed[form] += 1

    @property
    def operators(self) -> list[str]:
        """Returns the operators that never passed, and that fail alone or in a plain form too."""
        counts = Counter(form.operator for form in self._failed.elements())
        plain = {form.operator for form in self._failed if not form.marks}
        never = plain - {form.operator for form in self._passed}
        often = {name for name in never if counts[name] >= _FAILURES_OF_AN_OPERATOR}
        return sorted(often | self._refused.keys() - self.seen)

    @property
    def forms(self) -> list[Form]:
        """Returns the forms of other operators that fail more than a third of the time."""
        whole = self.operators
        often = [form for form, n in self._failed.items() if n >= _FAILURES_OF_A_FORM and 2 * n > self._passed[form]]
        return sorted(form for form in often if form.operator not in whole)

    def avoided(self, number: int) -> set[str | Form]:
        """Returns what the graph of this number does without. An unlucky form gets another try now and then."""
        forms = self.forms
        doubtful = [form for form in forms if self._failed[form] < 2 * (_FAILURES_OF_A_FORM + self._passed[form])]
        if doubtful and number % _RETRY_EVERY == 0:
            forms.remove(doubtful[number // _RETRY_EVERY % len(doubtful)])
        return {*self.operators, *forms}
