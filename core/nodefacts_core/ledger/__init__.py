"""The ledger of faults: its objects, and what follows from them. No verdict reads it."""
