"""XLIFF, TMX, TBX and WMT's XML."""
