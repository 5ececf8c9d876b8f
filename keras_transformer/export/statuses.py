"""The status of a row in the serving signatures, which the SavedModel and `serve` share."""

OK, EMPTY, INVALID, TOO_LONG, NOT_FINITE = "ok", "empty", "invalid_utf8", "too_long", "not_finite"
CHARACTERS_LOST, UNKNOWN_DIRECTION = "characters_lost", "unknown_direction"
MOST_BYTES_IN_A_ROW = 100_000
# JSON has no infinity, and TF Serving's REST interface would write one all the same.
NO_SCORE = -1e9
