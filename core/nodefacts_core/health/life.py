"""The life of a fault: its states, what a reading can say of it, and what follows from each."""

from enum import Enum, StrEnum, auto


class State(StrEnum):
    # The evidence is there, but it may be passing. Such a fault is only shown, as unsure.
    SUSPECTED = "suspected"
    OPEN = "open"
    # The device reads clean, but it has not yet done so for as long as its check asks.
    RECOVERING = "recovering"
    # Only the driver can judge it, and the driver is not up. Rules do not see such a fault, so
    # that no taint keeps the driver's own pod away.
    UNVERIFIED = "unverified"
    # An Xid calls for a reset, but the driver has never asked for one. It turns no condition False.
    UNBACKED = "unbacked"
    # An unbacked Xid has been quiet for long, so it only warns.
    FADED = "faded"
    # A person has closed it with `accept --fault`, and no master has seen that yet.
    ACCEPTED = "accepted"
    # It is not in the record. Every fault starts and ends here.
    CLOSED = "closed"


class Signal(Enum):
    """What one reading says of one fault."""

    # The evidence is there, and its wait is not over.
    PASSING = auto()
    PRESENT = auto()
    # The device reads clean, and its quiet time is not over.
    CLEAN = auto()
    # The device has read clean for long enough, or was replaced, reset, rebooted or accepted.
    REPAIRED = auto()
    # The source cannot be read now, or is paused.
    UNREADABLE = auto()
    # The source is read, and leaves the device out, as NVML does a card that is on vfio.
    OUT_OF_VIEW = auto()
    # The machine has booted or has unloaded its driver, and the driver is not up yet.
    NO_DRIVER = auto()
    # The Xid stands, and the driver asks for nothing.
    UNASKED = auto()
    # The same holds, and the Xid has not come again for its quiet time.
    UNASKED_FOR_LONG = auto()


# A signal that is not listed leaves the state as it is. So losing sight of a fault never ends it.
TRANSITIONS = {
    State.CLOSED: {
        Signal.PASSING: State.SUSPECTED,
        Signal.PRESENT: State.OPEN,
        Signal.UNASKED: State.UNBACKED,
        Signal.UNASKED_FOR_LONG: State.FADED,
    },
    State.SUSPECTED: {
        Signal.PRESENT: State.OPEN,
        Signal.CLEAN: State.CLOSED,
        Signal.REPAIRED: State.CLOSED,
        Signal.OUT_OF_VIEW: State.CLOSED,
        Signal.NO_DRIVER: State.CLOSED,
    },
    State.OPEN: {
        Signal.CLEAN: State.RECOVERING,
        Signal.REPAIRED: State.CLOSED,
        Signal.NO_DRIVER: State.UNVERIFIED,
        Signal.UNASKED: State.UNBACKED,
        Signal.UNASKED_FOR_LONG: State.FADED,
    },
    State.RECOVERING: {
        Signal.PRESENT: State.OPEN,
        Signal.REPAIRED: State.CLOSED,
        Signal.NO_DRIVER: State.CLOSED,
    },
    State.UNVERIFIED: {
        Signal.PRESENT: State.OPEN,
        Signal.CLEAN: State.CLOSED,
        Signal.REPAIRED: State.CLOSED,
        Signal.UNASKED: State.UNBACKED,
        Signal.UNASKED_FOR_LONG: State.FADED,
    },
    State.UNBACKED: {
        Signal.PRESENT: State.OPEN,
        Signal.REPAIRED: State.CLOSED,
        Signal.NO_DRIVER: State.UNVERIFIED,
        Signal.UNASKED_FOR_LONG: State.FADED,
    },
    State.FADED: {
        Signal.PRESENT: State.OPEN,
        Signal.REPAIRED: State.CLOSED,
        Signal.UNASKED: State.UNBACKED,
    },
    # Evidence that is still there opens it again, and all else closes it.
    State.ACCEPTED: {**dict.fromkeys(Signal, State.CLOSED), Signal.PRESENT: State.OPEN},
}


def next_state(state: State, signal: Signal) -> State:
    return TRANSITIONS[state].get(signal, state)
