"""Formulas and hardware facts. Nothing here proves or emits anything."""
