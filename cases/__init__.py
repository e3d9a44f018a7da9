"""The bundled case definitions."""
