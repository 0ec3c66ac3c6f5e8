"""The compiled loops over events: predict and learn, predict only, and forget."""

import numpy as np

from ..arrays import Records
from ..compiled import inlined, kernel, uncounted
from ..vectors import prefetch
from .arrays import NONE, Numbers, Record
from .clock import OPENING, SESSION_SECONDS, WITHIN, advance
from .history import Index, allot, bucket_of, enter, erase, find, has_room, interest_of, withdraw
from .learner import FAME_MEMORY, FAMILIAR, NEIGHBOURS, amend, estimate, learn
from .lessons import take_lesson
from .levels import learn_level, weigh
from .neighbours import consult
from .profiles import TOP_MARK, renew
from .tables import Tables

HIGH_MARK = 0.7 * TOP_MARK - 1e-6
AHEAD = 4  # events


@kernel
def moment_of(user: Record, time: float) -> int:
    return WITHIN if abs(time - user.time) <= SESSION_SECONDS else OPENING


@uncounted
def learn_events(tables: Tables, history: Index, events: Records, outcomes: Records, cells: Records) -> int:
    """Learn events until one needs more room in the history. Returns how many.

    Each gets an outcome, and a cell of the block.
    """
    guess, odds = tables.guess[0], tables.odds[0]
    shared, levels, clock, tally = tables.shared[0], tables.levels[0], tables.clock[0], tables.tally[0]
    last = len(events) - 1
    for n in range(len(events)):
        _look_ahead(tables, history, events[min(n + AHEAD, last)], events[min(n + AHEAD // 2, last)])
        event, outcome = events[n], outcomes[n]
        user, item = tables.users[event.user], tables.items[event.item]
        if not has_room(history, event.user):
            return n
        slot = find(history, event.user, event.item)
        liked = event.weight > 0 if tables.implicit else event.mark >= min(HIGH_MARK, shared.mean_mark)
        if liked and item.known and not item.hidden and (slot == NONE or not history.pairs[slot].excluded):
            blend = tables.blends[moment_of(user, event.time)]
            if blend.likes >= blend.next_lesson:
                take_lesson(tables, history, blend, event)
            blend.likes += 1

        consult(guess, tables.directions, history.entries, history.runs[event.user], event.item)
        estimate(guess, shared, user, item, event.time)
        _report(outcome, odds, levels, guess, user)
        advance(clock, tables.half_lives[0], event.user, event.time)

        if slot == NONE:
            slot = allot(history, event.user, event.item)
            _learn_first(history.pairs[slot], event, odds, levels, guess, shared, user, item)
        else:
            withdraw(history, slot)
            change = event.mark - history.pairs[slot].mark
            amend(shared, user, item, change)
            history.pairs[slot].residual += change
        cells[n].user, cells[n].item = event.user, event.item
        cells[n].change = _note(history.pairs[slot], event, item, clock, tables.implicit)
        outcome.now, user.time, item.known = clock.now, event.time, True
        tally.items_seen = max(tally.items_seen, event.item + 1)
        enter(history, slot)
        history.touched[slot] = tables.users_touched[event.user] = tables.items_touched[event.item] = True
    return len(events)


@inlined
def _look_ahead(tables: Tables, history: Index, later: Record, sooner: Record) -> None:
    """Have the rows of coming events in the cache by their turn, and then the rows that those point to."""
    prefetch(tables.users, later.user)
    prefetch(tables.items, later.item)
    prefetch(tables.directions, later.item)
    prefetch(history.runs, later.user)
    prefetch(history.newest, later.item)
    prefetch(history.buckets, bucket_of(history, later.user, later.item))
    run, slot = history.runs[sooner.user], history.buckets[bucket_of(history, sooner.user, sooner.item)]
    for at in range(run.length, max(run.length - 32, -4), -4):
        prefetch(history.entries, run.start + max(at, 0))
    prefetch(history.pairs, slot)
    prefetch(history.links, slot)
    prefetch(history.links, history.newest[sooner.item])


@kernel
def _report(outcome: Record, odds: Record, levels: Record, guess: Record, user: Record) -> None:
    outcome.mark = weigh(odds, levels, guess, user) if levels.size else guess.score
    outcome.variance = guess.variance
    for m in range(levels.size):
        outcome.probabilities[m] = odds.probabilities[m]


@kernel
def _learn_first(
    pair: Record,
    event: Record,
    odds: Record,
    levels: Record,
    guess: Record,
    shared: Record,
    user: Record,
    item: Record,
) -> None:
    target = event.mark
    if levels.size:
        level = int(event.mark / levels.marks[1] + 0.5)
        target = levels.beta[level]
        learn_level(odds, levels, guess, user, level)
    error = target - guess.score
    pair.residual = error + shared.weights[NEIGHBOURS] * guess.context[NEIGHBOURS]
    learn(guess, shared, user, item, error)
    shared.mean_mark += (event.mark - shared.mean_mark) / min(shared.count, FAME_MEMORY)


@kernel
def _note(pair: Record, event: Record, item: Record, clock: Record, implicit: bool) -> float:
    """Write an event into its pair and its item's popularity. Returns the change in the user's interest."""
    before = interest_of(pair.weight)
    pair.weight = pair.weight + event.weight if implicit else event.weight
    after = interest_of(pair.weight)
    renew(item, clock, after, before, pair.event)
    pair.event, pair.mark = clock.events, event.mark
    pair.excluded |= event.excludes
    return after - before


@kernel
def predict_events(tables: Tables, history: Index, events: Records, outcomes: Records) -> None:
    guess = tables.guess[0]
    for n in range(len(events)):
        event = events[n]
        user = tables.new_user[0] if event.user == NONE else tables.users[event.user]
        item = tables.new_item[0] if event.item == NONE else tables.items[event.item]
        guess.context[NEIGHBOURS] = guess.context[FAMILIAR] = 0.0
        if event.user != NONE:
            consult(guess, tables.directions, history.entries, history.runs[event.user], event.item)
        estimate(guess, tables.shared[0], user, item, event.time)
        _report(outcomes[n], tables.odds[0], tables.levels[0], guess, user)


@kernel
def forget_pairs(tables: Tables, history: Index, slots: Numbers) -> None:
    """Erase each pair, and take back the pull that it had on its user and its item."""
    for slot in slots:
        pair = history.pairs[slot]
        user, item = tables.users[pair.user], tables.items[pair.item]
        amend(tables.shared[0], user, item, -np.float64(pair.residual))
        renew(item, tables.clock[0], 0.0, interest_of(pair.weight), pair.event)
        user.count -= 1
        item.count -= 1
        tables.users_touched[pair.user] = tables.items_touched[pair.item] = True
        erase(history, np.int64(slot))  # type: ignore[arg-type]
