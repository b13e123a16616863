"""The Node conditions that we write."""

from dataclasses import dataclass, field

TRUE, FALSE, UNKNOWN = "True", "False", "Unknown"
# Every message of ours starts with this.
SIGNATURE = "nodefacts: "


@dataclass(frozen=True, slots=True)
class Condition:
    status: str
    reason: str
    message: str
    # lastTransitionTime, from which a repair controller times its patience.
    since: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.status}: {self.message.removeprefix(SIGNATURE)}"

    def as_json(self, name: str) -> dict[str, str]:
        return {
            "type": name,
            "status": self.status,
            "reason": self.reason,
            "message": self.message,
            "lastTransitionTime": self.since,
        }
