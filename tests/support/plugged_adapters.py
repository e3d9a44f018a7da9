"""Adapters as a user writes them: they import nothing of the suite."""

import onnxruntime


class Mine:
    settings = {"threads": 1}  # noqa: RUF012

    def load(self, path):
        return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def run(self, session, inputs):
        return session.run(None, inputs)


class WithoutSequences(Mine):
    def compile(self, session):
        if session.get_outputs()[0].type.startswith("seq"):
            raise NotImplementedError("sequences")
        return session


class OnlyLoads:
    def load(self, path):
        return path


class GivesOneArray(Mine):
    def run(self, session, inputs):
        return super().run(session, inputs)[0]


class AsksForOutputs(Mine):
    def run(self, session, inputs, *, outputs):
        assert [port.dtype for port in outputs] == ["float32"] * len(outputs)
        return session.run([port.name for port in outputs], inputs)


class HasOutputsOfItsOwn(Mine):
    def run(self, session, inputs, *, outputs=None):
        assert outputs is None
        return super().run(session, inputs)
