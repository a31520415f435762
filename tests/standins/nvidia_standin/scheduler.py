"""Which of the active requests take part in a step, by each batch_scheduler_policy."""


def guaranteed_no_evict(active, pools):
    """A request starts only if there are blocks for it to its end, and none overtakes another."""
    return _fitting(active, pools, lambda sequence: sequence.limit)


def max_utilization(active, pools):
    """Blocks for the next token are enough. When they run out, the latest requests are paused."""
    scheduled = _fitting(active, pools, lambda sequence: len(sequence.written) + 1)
    for sequence in active[len(scheduled) :]:
        sequence.pause()
    return scheduled


def _fitting(active, pools, new_tokens):
    free = [pool.blocks for pool in pools]
    for count, sequence in enumerate(active):
        free = [
            left - pool.needed(sequence, new_tokens(sequence)) for left, pool in zip(free, pools, strict=True)
        ]
        if min(free) < 0:
            return active[:count]
    return list(active)


POLICIES = {"guaranteed_no_evict": guaranteed_no_evict, "max_utilization": max_utilization}
