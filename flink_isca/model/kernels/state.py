"""All that a model knows.

A sphere owns up to `PARTS` parts, each the weight, mean and scatter of some of its events. The
parts are the truth, in float64 and in input units, after `compression`. Searches read float32
copies in scaled coordinates, where the plain squared distance is the square of the model's
distance. Every "distance" in the kernels is such a square.

Decay is forward: later events weigh more, by `forward_weight`, and a read divides by it.
"""

from typing import Annotated

import numpy as np

from flink_isca.compiled.layout import Array, Block, Table, opener
from flink_isca.compiled.vectors import VECTOR

PARTS = VECTOR
# The float32 numbers in a cache line, and in the run that a pass over all spheres takes at once.
LINE, RUN = 2 * VECTOR, 4 * VECTOR
# Weights stay in this range, so that products and ratios of two are finite and not zero.
LIGHTEST, HEAVIEST = 1e-100, 1e30
# An index that points at nothing.
NONE = -1
OUTLIER = -2  # in place of a cluster's id
# It takes this many events to move the clock far.
CONFIRMING_EVENTS = 4
# The doublings below a feature's largest value in which a knee may lie.
OCTAVES = 36
# Rows that are read and searched for at once, and the moves of centres that their answers follow.
READ_AHEAD, MOST_MOVED = 32, 16

# A sphere's role. A pending one waits in the spare room with no id, and a read folds it into its
# neighbours. A shielded one is a newcomer that may not be merged yet.
FREE, PENDING, SETTLED, SHIELDED, ANCHOR = range(5)

SPHERE = np.dtype(
    [
        ("id", "i8"),  # While it is pending, the value of `started` that it began with.
        ("weight", "f8"),
        ("error", "f8"),  # The weighted sum of its events' distances to the centre.
        ("last", "f8"),  # The time of its newest event.
        ("maintain_weight", "f8"),  # It is maintained at this weight, or when `countdown` runs out.
        ("since", "i8"),  # `events` when a distant event started it; 0 if it cannot be new.
        ("gap", "f4"),  # How distant that event was.
        ("hits", "i4"),  # How many events have fallen close to it since.
        ("anchor", "i4"),  # Its row in `anchors`.
        ("countdown", "i2"),
        ("count", "i1"),  # Its parts are the rows from `PARTS * sphere` on.
        ("role", "i1"),
    ],
    align=True,
)
PART = np.dtype([("size", "i8"), ("scatter", "f8"), ("last", "f8")], align=True)

BORN, MERGED, SPLIT = range(3)
# `id` was born, was merged into `other`, or was split from `other`. It is transient if it came
# and went since the log was cleared.
CHANGE = np.dtype([("id", "i8"), ("other", "i8"), ("kind", "i4"), ("transient", "i4")], align=True)
EXPIRY = np.dtype([("id", "i8"), ("size", "i8")], align=True)

# The columns of `held_events`.
TIME, GIVEN_WEIGHT, VALUES = range(3)

# The rows of `moments`. The lowest and highest value are held apart from the rest, and
# `CONSTANT` is the weight that came before the feature began to vary.
WEIGHT, MEAN, SQUARES, CONSTANT, LOW, LOW_WEIGHT, HIGH, HIGH_WEIGHT = range(8)

# The rows of `calibration`, which has a column for each quantile: its remoteness and the logarithm
# of that, the score's slope above it, the events that have just passed it, and those it rests on.
BOUNDS, LOGS, SLOPES, COUNTS, EVIDENCE = range(5)


class Running:
    """The numbers that change as events arrive. They are stored under these names."""

    events: int
    unplaced: int  # Events with no weight or no values.
    skipped: int
    outliers: int
    expired_size: int
    newcomers: int
    merges: int
    forced_merges: int
    next_id: int
    started: int  # Spheres ever started by an event.
    first_new_id: int  # `next_id` when the log was cleared.
    changes_dropped: int
    logged: int
    archived: int
    slots: int  # No sphere lies at or beyond this row.
    published: int  # Spheres with an id.
    pending: int
    has_moments: int
    has_gaps: int  # Whether a value has ever been missing.
    longest_id: int
    timed: int  # Events that had a time, up to `CONFIRMING_EVENTS`.
    degraded: int
    recent: int  # The sphere that took the last event,
    streak: int  # and whether it took the one before.
    saw_unusual: int  # Whether the last event counted in the moments was out of the ordinary.
    review_at: int
    rescale_at: int
    sweep_at: int
    clock: float
    oldest: float  # No sphere's newest event is older.
    landmark: float  # The time at which an event's `forward_weight` is `event_factor`.
    event_factor: float
    halvings: float  # Of all weights, up to the landmark.
    faded_at: float  # The clock and `event_factor` when the moments last decayed.
    faded_factor: float
    faded_events: float  # The events learned, decayed like their weights.
    missing_rate: float
    typical: float  # The mean distance of events to their centres.
    distant: float  # A new group is distant if it lies further than this from the rest.
    least_merge_cost: float  # No merge is known to cost less.
    recent_distance: float
    usual_distance: float

    # Whether to believe a time.
    stray_times: int
    usual_gap: float  # Between the times of one event and the next.
    lag: float  # How far the last event was behind the clock.
    longest_pause: float
    votes_ahead: float  # For the clock being too early,
    votes_behind: int  # and too late.
    former_clock: float  # The clock and `events` before the last jump.
    jumped_at: int
    expects_jump: int  # Whether the key is known to have been silent.
    held: int
    releasing: int  # Held events that are to be learned before the next row,
    believed_until: float  # and the latest time that they may have.

    # Durations of "auto", in seconds.
    borrowed: float  # Decay that events have yet to pay for.
    overdue: float  # Decay that waits for events.
    spared: float  # Time that has not counted since the moments last decayed.
    unaged: float  # The time since spheres last aged,
    aged_at: int  # and `events` then.

    # A scale of "auto".
    compressed_features: int
    tails_at: int
    keeps_std: int  # Whether the model stays with "std" when it is resumed under "auto".

    # Scores.
    calibrated: int
    burst: float  # A decayed count of high scores,
    burst_at: int  # and `events` at the last of them.
    episode_until: int  # `events` at which the present episode becomes normal, or 0 without one,
    episode_since: float  # and the clock when it began.


class Rules:
    """The settings, as the kernels use them. Distances are squared, and 0 means unset."""

    budget: int
    spare: int
    most_shielded: int
    most_changes: int
    min_size: int
    newcomer_size: int
    is_vigilant: int  # Very small groups are lost unless parts and distances are kept fresh.
    cosine: int
    adapts_scale: int
    auto_scale: int
    has_groups: int
    fields: int  # A group counts as one.
    radius: float
    most_widening: float
    merge_distance: float
    newcomer_distance: float
    closeness: float  # An event is close to a newcomer within this share of its gap.
    anchor_reach: float
    decay_rate: float  # Halvings per second.
    fastest_fade: float
    event_growth: float
    max_age: float
    age_rate: float  # Lifetimes per second.
    auto_decay: int
    auto_age: int
    least_tolerance: float  # A step of the clock up to this needs no confirming.
    harmless_jump: float  # Up to this, a wrong one would do little damage.
    lateness: float  # An event further behind the clock is a stray.
    most_held: int
    outlier_deviations: float
    max_missing_rate: float
    degraded_sample: float
    normaliser: float  # Turns a sum over features into a mean, or a chord into a cosine distance.


class Dimensions:
    """The dimensions of the arrays. No result depends on the room left in them."""

    features: int
    width: int  # `features`, padded to whole vectors.
    anchor_count: int
    capacity: int
    full_capacity: int
    padded_capacity: int  # to whole runs
    center_blocks: int
    part_blocks: int
    part_rows: int
    hand: int  # A spare part that holds the event being learned.
    absence_rows: int
    id_width: int
    log_rows: int
    archive_rows: int
    held_rows: int
    held_width: int


class State(Dimensions, Rules, Running, Block):
    """`Running` comes first in the head, which is where the codec takes it from."""

    constants = frozenset({*Rules.__annotations__, *Dimensions.__annotations__, "has_gaps"})

    # From the settings. A fade rate of NaN stands for that of the weights.
    fade_rates: Annotated[Array, Table("f8", ("width",))]
    # For a column of a category or an array, the first of its group. For a number, `NONE`.
    groups: Annotated[Array, Table("i8", ("width",))]
    field_shares: Annotated[Array, Table("f8", ("width",))]  # 1 / the columns of its field
    given_anchors: Annotated[Array, Table("f8", ("anchor_count", "width"))]
    anchors: Annotated[Array, Table("f8", ("anchor_count", "width"))]
    anchor_radii: Annotated[Array, Table("f8", ("anchor_count",))]

    # A scaled coordinate is (value - origin) * inverse_scale, which is normaliser / scale.
    scale: Annotated[Array, Table("f8", ("width",))]
    origin: Annotated[Array, Table("f8", ("width",))]
    inverse_scale: Annotated[Array, Table("f8", ("width",))]
    knees: Annotated[Array, Table("f8", ("width",))]
    moments: Annotated[Array, Table("f8", (8, "width"))]
    calibration: Annotated[Array, Table("f8", (5, VECTOR + 1))]

    spheres: Annotated[Array, Table(SPHERE, ("capacity",))]
    # A line has one feature of several centres, which are measured at once. NaN hides one.
    centers: Annotated[Array, Table("f4", ("center_blocks", "features", LINE))]
    # 1 / weight for a sphere that may take part in a merge, else NaN.
    inverse_weights: Annotated[Array, Table("f8", ("padded_capacity",))]
    # What its cheapest merge cost when last seen.
    merge_costs: Annotated[Array, Table("f8", ("padded_capacity",))]
    # Under an age of "auto": 0 after an event, and it expires at 1.
    staleness: Annotated[Array, Table("f4", ("capacity",))]
    # Its mean distance to the nearest tenth of the weight, or 0 until that is needed.
    remoteness: Annotated[Array, Table("f4", ("capacity",))]
    # Its parts' scatter by feature, in input units: what a change of scale does to them.
    grain: Annotated[Array, Table("f8", ("part_blocks", "width"))]

    parts: Annotated[Array, Table(PART, ("part_rows",))]
    weights: Annotated[Array, Table("f8", ("part_rows",))]
    # During an episode, the mean of its events' high scores. Otherwise 0.
    suspicion: Annotated[Array, Table("f4", ("part_rows",))]
    means: Annotated[Array, Table("f8", ("part_rows", "width"))]
    part_points: Annotated[Array, Table("f4", ("part_blocks", "width", PARTS))]
    # The share of a part's weight that lacked each feature.
    absence: Annotated[Array, Table("f4", ("absence_rows", "width"))]
    # The id of one of its events, padded with zeros.
    exemplars: Annotated[Array, Table("u1", ("part_rows", "id_width"))]

    held_events: Annotated[Array, Table("f8", ("held_rows", "held_width"))]
    held_ids: Annotated[Array, Table("u1", ("held_rows", "id_width"))]

    log: Annotated[Array, Table(CHANGE, ("log_rows",))]
    archive: Annotated[Array, Table(EXPIRY, ("archive_rows",))]
    archive_centers: Annotated[Array, Table("f8", ("archive_rows", "width"))]

    # Scratch. `point` is what searches look for, in scaled coordinates with NaN where unknown.
    point: Annotated[Array, Table("f4", ("width",))]
    center: Annotated[Array, Table("f8", ("width",))]
    distances: Annotated[Array, Table("f4", ("padded_capacity",))]
    shares: Annotated[Array, Table("f4", ("padded_capacity",))]
    neighbours: Annotated[Array, Table("f4", (VECTOR,))]
    winsorised: Annotated[Array, Table("f8", (2, VECTOR))]
    reaches: Annotated[Array, Table("f4", (PARTS,))]
    pair_distances: Annotated[Array, Table("f4", (PARTS, PARTS))]
    subsets: Annotated[Array, Table("f8", (3, 2**PARTS))]
    column: Annotated[Array, Table("u1", ("part_rows",))]
    alphabet: Annotated[Array, Table("u1", (2, 256))]
    group_moments: Annotated[Array, Table("f8", (2, "width"))]
    sample: Annotated[Array, Table("f8", (4, "part_rows"))]
    powers: Annotated[Array, Table("f8", (5, "width"))]
    octaves: Annotated[Array, Table("f8", (OCTAVES,))]
    anchor_spheres: Annotated[Array, Table("i8", ("anchor_count",))]
    first_free: int  # No free sphere lies before this row.
    is_backwards: int  # Whether the last search went from the last centre to the first.

    # The next rows: see `ahead`. They mean nothing from one call to the next.
    ahead_rows: int
    has_answers: int
    searches: int  # for the last events in a row, where a streak has spared none
    moved_count: int
    ahead: Annotated[Array, Table("f8", (READ_AHEAD, "width"))]
    ahead_present: Annotated[Array, Table("i8", (READ_AHEAD,))]
    ahead_column: Annotated[Array, Table("f8", (READ_AHEAD,))]
    ahead_points: Annotated[Array, Table("f4", (READ_AHEAD, "width"))]
    ahead_by_feature: Annotated[Array, Table("f4", ("width", READ_AHEAD))]  # the same, transposed
    answers: Annotated[Array, Table("f4", (3, READ_AHEAD))]
    moved: Annotated[Array, Table("i8", (MOST_MOVED,))]  # spheres, since `answers` were found


open_state = opener(State)
