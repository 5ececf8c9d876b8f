"""Trained models in the forms that servers load."""
