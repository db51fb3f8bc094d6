"""The limits on which several parts of the package must agree."""

LARGEST_VALUE = 1e100  # Squares of greater ones could not be summed.
LONGEST_ID = 128  # bytes
EARLIEST_TIME, LATEST_TIME = -62135596800.0, 253402300799.0  # the years 1 to 9999, in seconds
MOST_VALUES = 24  # of a category that have a column each; the others share one
LONGEST_CATEGORY = 256  # bytes
SHOWN_BYTES = 48  # of a category's value in a label or a description

FIRST_GROUPING = 16  # A key's clusters are first grouped after so many events.
