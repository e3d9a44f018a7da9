"""What a failure is: its verdict, the comparison that finds it, and the identity that tells it from others.

Reproducers carry this code, so it runs on Python 3.8 with only numpy and onnx, of any release.
"""
