"""The certificate process: it answers one question, with a Servable or with what is wrong.

It is a process of its own since `cryptography` would hold 12 MB of a daemon's memory for good.
"""

import sys
from datetime import UTC, datetime, timedelta

import msgspec

from nodefacts_runtime.serving import certificates
from nodefacts_runtime.serving.material import Question, Servable


def answer(question: Question) -> Servable | str:
    material = question.material
    lifetime, now = timedelta(seconds=question.lifetime), datetime.fromtimestamp(question.now, UTC)
    try:
        if question.is_ours:
            material = certificates.advance(material, question.names, lifetime, now)
        return Servable(material, certificates.expiry(material).timestamp())
    except KeyError as error:
        return f"it lacks {error}"
    except (ValueError, TypeError) as error:
        return str(error)[:200]


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=Question)
    sys.stdout.buffer.write(msgspec.json.encode(answer(asked)))
