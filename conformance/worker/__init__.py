"""The code that runs in the target's interpreter: Python 3.8+, the standard library, numpy and one importer.

Nothing here may import the rest of `conformance`, which the target does not have.
"""
