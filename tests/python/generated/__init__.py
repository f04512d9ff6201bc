"""Seeded generators of small models, a module for each family of operators. `test_generated.py` runs them."""
