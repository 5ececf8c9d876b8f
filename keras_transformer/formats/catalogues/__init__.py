"""The catalogues of apps, in which each message has a key.

These formats have parsers of their own, because a translation must keep the bytes around its
values. moz.l10n, which reads Android's and Java's files, gives no positions and respells a whole
file: its indentation, separators, comments and escapes. It also lacks YAML and Apple's formats.
The tests parse our output with it, as an independent check.
"""
