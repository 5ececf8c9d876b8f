"""Well-known published models that do not translate, built from our layers. Needs only Keras."""
