"""Running a model on ids: Keras and CTranslate2, the choice between them, and their batches."""
