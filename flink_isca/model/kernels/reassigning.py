"""Move a sphere's parts to neighbours where they add less error: Hartigan's rule for k-means."""

import numpy as np

from flink_isca.compiled.steps import inlined, step
from flink_isca.compiled.vectors import VECTOR, Vector, add_square, load, narrow, pick, spread
from flink_isca.model.kernels.search import INFINITY, ZERO, center_at, keep_least
from flink_isca.model.kernels.spheres import move_part, radius_limit, refresh
from flink_isca.model.kernels.state import NONE, PARTS, State

HEAVIEST_GUEST = 0.25


@step
def reassign_parts(state: State, sphere: int) -> None:
    """It relies on `reaches` from `refresh`, and on `neighbours` from `update_merge_cost`."""
    record = state.spheres[sphere]
    costs, hosts = _cheapest_neighbours(state, sphere)
    # Backwards, because the last part takes the slot of one that leaves.
    for slot in range(record.count - 1, -1, -1):
        part, host = sphere * PARTS + slot, int(pick(hosts, slot))
        weight, reach, cost = state.weights[part], state.reaches[slot], pick(costs, slot)
        saves_error = cost * (record.weight - weight) < reach * record.weight
        # The id stays with most of the weight.
        if host == NONE or not saves_error or weight > 0.5 * record.weight or record.count == 1:
            continue
        # A light host would be dragged, perhaps to within `merge_threshold` of another sphere.
        if state.merge_distance and weight * state.inverse_weights[host] > HEAVIEST_GUEST:
            continue
        distance = cost * (1.0 + weight * state.inverse_weights[host])
        if not state.radius or distance <= max(radius_limit(state), reach):
            move_part(state, part, host)
            refresh(state, host)
            refresh(state, sphere)


@step
def _cheapest_neighbours(state: State, sphere: int) -> tuple[Vector, Vector]:
    """For each part, the least error per weight that it would add to a neighbour, and to which."""
    weights = load(state.weights, sphere * PARTS)
    best, hosts = spread(INFINITY), spread(np.float32(NONE))
    for at in range(0, VECTOR, 4):
        host0, host1 = _neighbour(state, sphere, at), _neighbour(state, sphere, at + 1)
        host2, host3 = _neighbour(state, sphere, at + 2), _neighbour(state, sphere, at + 3)
        sum0 = sum1 = sum2 = sum3 = spread(ZERO)
        for feature in range(state.features):
            values = load(state.part_points, (sphere, feature, 0))
            sum0 = add_square(sum0, values - state.centers[center_at(host0, feature)])
            sum1 = add_square(sum1, values - state.centers[center_at(host1, feature)])
            sum2 = add_square(sum2, values - state.centers[center_at(host2, feature)])
            sum3 = add_square(sum3, values - state.centers[center_at(host3, feature)])
        for host, distances in ((host0, sum0), (host1, sum1), (host2, sum2), (host3, sum3)):
            if host != sphere:
                costs = distances / narrow(weights * state.inverse_weights[host] + 1.0)
                best, hosts = keep_least(best, hosts, costs, spread(np.float32(host)))
    return best, hosts


@inlined
def _neighbour(state: State, sphere: int, lane: int) -> int:
    """A sphere stands in for the neighbours that it lacks."""
    return sphere if state.neighbours[lane] == NONE else int(state.neighbours[lane])
