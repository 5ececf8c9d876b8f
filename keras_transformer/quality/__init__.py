"""Checking a translation against its source, a glossary and a translation memory."""
