"""The syntaxes of placeholders and inline markup. `dialects.py` says which a text may have."""
