"""How the callers of a process share its workers, and how a team shares a step's tasks.

Each thread that is in a run leads a team. The cores that these leaders leave free are dealt out to
the teams in turn, until each has the threads that it wants: on 8 cores, two runs that want 8 get 4
each, and beside one that wants 2 the other gets 6. Every thread works the deal out for itself
whenever a run begins or ends, so there is no lock to wait for.

Each member of a team has a ticket: a range of the step's tasks. It takes tasks from the front of
its own range, so from step to step it stays on the same part of a tensor, and then from the back
of the others', so nobody waits for a thread that is asleep, has lost its core or has left the team.
A task's result does not depend on who runs it. A worker on a slow core leaves the last tasks alone.
"""

from collections.abc import Callable, Iterator
from types import SimpleNamespace

import numpy as np

from armnn_neon.kernels import waiting
from armnn_neon.runtime import records
from armnn_neon.runtime.records import MAX_TASKS, MAX_TEAMS, MAX_THREADS, TASK_BITS
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    loop,
    select,
    stack_array,
    when,
    while_,
)
from armnn_neon.simd.threads import atomic_add, atomic_load, atomic_replace, atomic_store, call

# An idle worker spins for about half a millisecond, unless a caller needs its core.
_SPINS_BEFORE_SLEEP = 32 * waiting.SPINS_PER_YIELD
_SPINS_IF_CROWDED = waiting.SPINS_PER_YIELD

CLOSED = -1
"""In the place of a pool's cores, it ends the workers. Only exported libraries close a pool."""


def run_task(step: SimpleNamespace, task: Value, rank: Value | int) -> None:
    """Call a step's kernel."""
    call(step.function, step.arguments, task, step.scratch + step.scratch_stride * rank)


class Pool:
    """The memory that all callers and workers share."""

    def __init__(self, address: Value) -> None:
        self._address = address
        self.field = Pointer.at(address, records.POOL).field
        self.wants = Pointer.at(address + records.WANTS_AT, np.int64)

    def read(self, name: str) -> Value:
        return atomic_load(self.field(name))

    def worker(self, number: Value) -> Pointer:
        """They count from 1."""
        return Pointer.at(self._address + records.WORKERS_AT, records.WORKER) + number

    def team(self, index: Value) -> "Team":
        return Team(self._address + records.TEAMS_AT + index * records.TEAM_BYTES)

    def deal(self, left: Variable[Value]) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over each dealt worker's number, team and rank, and count the cores `left`."""
        teams, left.value = self.read("teams"), self.read("cores")
        for team in loop(teams):
            left.value -= select(atomic_load(self.wants + team) > 0, 1, 0)
        dealt, rank, last_rank = (Variable(constant(x)) for x in (0, 1, 0))
        with while_(lambda: rank.value.equals(last_rank.value + 1)):
            for team in loop(teams):
                with when((atomic_load(self.wants + team) > rank.value) & (left.value > 0)):
                    dealt.value += 1
                    left.value -= 1
                    last_rank.value = rank.value
                    yield dealt.value, team, rank.value
            rank.value += 1


class Team:
    """The tickets of one caller's current step. The caller has rank 0."""

    def __init__(self, address: Value) -> None:
        self.unfinished = Pointer.at(address, records.TEAM).field("unfinished")
        self.members = Pointer.at(address + records.TEAM.itemsize, records.MEMBER)

    def work(self, rank: Value, size: Value, may_claim: Callable[[], Value]) -> None:
        """Run tasks until none is left to claim. Those of a run that is to stop only get counted.

        A step cannot end while a claimed task is unreported, so what a member points to is read
        only after a claim, and a thread that is late by any number of steps does no harm.
        """
        for distance in loop(size):
            member = self.members + (rank + distance) % size
            own = distance.equals(0)
            ticket = Variable(atomic_load(member.field("ticket")))
            finished = Variable(constant(0))

            def claimable(ticket: Variable[Value] = ticket) -> Value:
                first, end, invited = _read_ticket(ticket.value)
                result = Variable((first < end) & (rank < invited))
                with when(result.value):
                    result.value = may_claim()
                return result.value

            with while_(claimable):
                first, end, _ = _read_ticket(ticket.value)
                rest = ticket.value + select(own, 1, -1 << TASK_BITS)
                with when(atomic_replace(member.field("ticket"), ticket.value, rest)):
                    stop = Pointer.at(member.field("stop").load(), np.int64)
                    with when(atomic_load(stop).equals(0)):
                        step = Pointer.at(member.field("step").load(), records.STEP).record()
                        run_task(step, select(own, first, end - 1), rank)
                    finished.value += 1
                ticket.value = atomic_load(member.field("ticket"))
            with when(finished.value > 0):
                atomic_add(self.unfinished, -finished.value)

    def can_keep_up(self, size: Value, slowdown: Value) -> Value:
        """Whether the other threads have enough left to do while a slow one runs a task."""
        left = Variable(constant(0))
        for rank in loop(select(slowdown > 0, size, 0)):
            first, end, _ = _read_ticket(atomic_load((self.members + rank).field("ticket")))
            left.value += end - first
        return slowdown.equals(0) | (left.value > slowdown * (size - 1))


def _read_ticket(ticket: Value) -> tuple[Value, Value, Value]:
    """From its lowest bits: the next task, the end of the range, and the threads of the step."""
    return ticket & MAX_TASKS, ticket >> TASK_BITS & MAX_TASKS, ticket >> 2 * TASK_BITS


class Leader:
    """A caller during one run. It takes the first free team, and must `leave` it."""

    def __init__(self, pool: Pool, wanted: Value, stop: Pointer) -> None:
        self._pool, self._stop = pool, stop
        index = Variable(constant(0))

        def is_taken() -> Value:
            taken = Variable(index.value < MAX_TEAMS)
            with when(taken.value):
                taken.value = ~atomic_replace(pool.wants + index.value, 0, wanted)
            return taken.value

        with while_(is_taken):
            index.value += 1
        self._index = index.value
        with while_(lambda: pool.read("teams") <= at_most(self._index, MAX_TEAMS - 1)):
            teams = at_most(pool.read("teams"), self._index)
            atomic_replace(pool.field("teams"), teams, at_most(teams + 1, MAX_TEAMS))
        atomic_add(pool.field("version"), 1)
        self._version, self._size = Variable(constant(-1)), Variable(constant(1))
        self._workers = stack_array(np.int64, MAX_THREADS)

    def leave(self) -> None:
        with when(self._index < MAX_TEAMS):
            atomic_store(self._pool.wants + self._index, 0)
            atomic_add(self._pool.field("version"), 1)

    def threads_for(self, step: SimpleNamespace) -> Value:
        """As many as the step is worth, and the team now has."""
        pool = self._pool
        with (
            when(step.threads > 1),
            when((now := pool.read("version")).differs(self._version.value)),
        ):
            self._version.value, self._size.value = now, constant(1)
            for number, team, rank in pool.deal(Variable(constant(0))):
                with when(team.equals(self._index)):
                    for is_started in branch(number <= pool.read("workers")):
                        if is_started:
                            self._workers[rank], self._size.value = number, rank + 1
                        else:
                            atomic_store(pool.field("needed"), number)
        return at_most(step.threads, self._size.value)

    def share(self, step: Pointer, size: Value, between_tasks: Callable[[], None]) -> None:
        """Run all the tasks of a step, on `size` threads."""
        team, tasks = self._pool.team(self._index), step.field("tasks").load()
        atomic_store(team.unfinished, tasks)
        woken = Variable(constant(False, bool))
        for distance in loop(size):
            member = team.members + (rank := size - 1 - distance)
            first, end = (tasks * share // size for share in (rank, rank + 1))
            member.field("step").store(step.address)
            member.field("stop").store(self._stop.address)
            atomic_store(member.field("ticket"), first | end << TASK_BITS | size << 2 * TASK_BITS)
            with when(rank > 0):
                woken.value |= waiting.wake(self._pool.worker(self._workers[rank]))
        with when(woken.value):
            waiting.offer_core()  # A worker that woke on this core can now leave it.

        def may_claim() -> Value:
            between_tasks()
            return constant(True, bool)

        team.work(constant(0), size, may_claim)
        # To offer this core too soon would hand it to another process, for longer than the wait.
        spins = Variable(constant(-_SPINS_BEFORE_SLEEP))
        with while_(lambda: atomic_load(team.unfinished) > 0):
            waiting.spin(spins)


def serve(address: Value, number: Value, slowdowns: Value) -> None:
    """The life of a worker. If it falls asleep just as a step begins, the next one wakes it."""
    pool = Pool(address)
    version, index, rank, left = (Variable(constant(x)) for x in (-1, 0, 0, 0))
    spins = Variable(constant(_SPINS_BEFORE_SLEEP))
    with while_(lambda: pool.read("cores").differs(CLOSED)):
        with when((now := pool.read("version")).differs(version.value)):
            version.value, rank.value = now, constant(0)
            for dealt, its_team, its_rank in pool.deal(left):
                with when(dealt.equals(number)):
                    index.value, rank.value = its_team, its_rank
        with when(rank.value > 0):
            team = pool.team(index.value)
            member = team.members + rank.value
            first, end, size = _read_ticket(atomic_load(member.field("ticket")))
            # The rank's scratch memory may still be in use by the worker that had it before.
            with when(first < end), when(atomic_replace(member.field("occupied"), 0, 1)):
                slowdown = waiting.slowdown(slowdowns)

                def may_claim() -> Value:
                    return pool.read("version").equals(now) & team.can_keep_up(size, slowdown)

                team.work(rank.value, size, may_claim)
                atomic_store(member.field("occupied"), 0)
                spins.value = constant(0)
        waiting.spin(spins)
        is_crowded = rank.value.equals(0) & (left.value <= 0)
        with when(spins.value > select(is_crowded, _SPINS_IF_CROWDED, _SPINS_BEFORE_SLEEP)):
            waiting.sleep(pool.worker(number))
            spins.value = constant(0)
