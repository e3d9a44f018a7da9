"""The reported problems that the suite was founded on."""
