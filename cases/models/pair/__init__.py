"""Models in which one operator, the producer, feeds an operand of another, the consumer."""
