"""Taking in reports. A section that many nodes share is held once."""

from collections.abc import Collection
from dataclasses import replace
from weakref import WeakValueDictionary

from nodefacts_core.base.cache import Cache
from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.facts.catalog import SPECS
from nodefacts_core.facts.jobs import SECTION as JOBS
from nodefacts_core.facts.jobs import Jobs, read_jobs
from nodefacts_core.facts.model import (
    ABSENT,
    NOT_SENT,
    Facts,
    Feature,
    Section,
    SectionState,
    unknown,
)
from nodefacts_core.facts.report import Content, Report
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.planning.doubts import excess
from nodefacts_core.reconcile.state import UNHEARD, NodeState
from nodefacts_proto import convert, limits
from nodefacts_proto.v1 import facts_pb2 as pb


class Upload:
    """One report on its way in. It changes nothing until it is whole and within the limits."""

    def __init__(self, message: pb.Report, known: WeakValueDictionary[bytes, Content]) -> None:
        if len(message.sections) > limits.MAX_SECTIONS:
            count = len(message.sections)
            raise BadInput(f"the report has {count} sections; the limit is {limits.MAX_SECTIONS}")
        if len(message.contents) > len(message.sections):
            raise BadInput("the report has more contents than sections")
        names = set()
        for section in message.sections:
            if not 0 < len(section.name) <= limits.MAX_NAME_LENGTH or section.name in names:
                raise BadInput(
                    f"the section name {quoted(section.name)} is empty, too long or repeated"
                )
            if len(section.digest) not in (0, 32):
                raise BadInput(f"the digest of section {quoted(section.name)} is not a SHA-256")
            names.add(section.name)
        self.message = message
        self._known = known
        digests = {section.digest for section in message.sections if section.digest}
        self.have = {digest: content for digest in digests if (content := known.get(digest))}
        self.missing = digests - self.have.keys()
        # How many elements had to be parsed for it.
        self.parsed = 0
        _check_totals(self.have.values())

    def offer(self, data: bytes) -> None:
        """The agent has sent this unasked, so it may be known already."""
        if convert.digest(data) in self.missing:
            self.add(data)

    def add(self, data: bytes) -> None:
        # Hashed here, so that no node can plant facts under another's digest.
        digest = convert.digest(data)
        if digest not in self.missing:
            raise BadInput("a section's content does not match any digest that was asked for")
        if (content := self._known.get(digest)) is None:
            feature = convert.decode_feature(data)
            content = Content(
                Section(SectionState.OK, feature), len(data), convert.element_count(feature)
            )
            self._known[digest] = content
            self.parsed += content.elements
        self.have[digest] = content
        self.missing.remove(digest)
        _check_totals(self.have.values())


def _check_totals(contents: Collection[Content]) -> None:
    for total, limit, unit in (
        (sum(content.size for content in contents), limits.MAX_REPORT_BYTES, "bytes"),
        (sum(content.elements for content in contents), limits.MAX_REPORT_ELEMENTS, "elements"),
    ):
        if total > limit:
            raise BadInput(f"the report has over {total:,} {unit}; the limit is {limit:,}")


class FactStore:
    def __init__(self, states: dict[str, NodeState]) -> None:
        self._states = states
        self._contents: WeakValueDictionary[bytes, Content] = WeakValueDictionary()
        self._jobs: Cache[Jobs] = Cache(20_000)

    @property
    def section_count(self) -> int:
        return len(self._contents)

    def begin(self, message: pb.Report) -> Upload:
        return Upload(message, self._contents)

    def commit(self, name: str, upload: Upload, agent_version: str, now: float) -> None:
        state = self._states.get(name, UNHEARD)
        # A section that the agent does not send is unknown, so a rolling upgrade loses no label.
        before, facts = state.report, Facts(dict.fromkeys(SPECS, NOT_SENT))
        contents, jobs = [], None
        for message in upload.message.sections:
            key = convert.shared(message.name)
            content = upload.have.get(message.digest)
            if key == JOBS:
                jobs = self._jobs_in(message.digest, content) if content else None
                contents += [content] if content else []
                continue
            section = convert.decode_section(message, content.section if content else None)
            if section.feature and (too_large := excess(key, section.feature)):
                section, content = unknown(too_large), None
            if section is ABSENT:
                content = None
            elif section.blind and before and (content := before.content_of(key)):
                # A restarted agent has forgotten its last good facts. We have not.
                age = before.facts[key].age + now - before.received
                section = replace(section, feature=content.section.feature, age=age)
            facts[key] = section
            if content:
                contents.append(content)
        _check_totals(contents)
        report = Report(facts, contents, now, now, convert.shared(agent_version[:64]), jobs)
        is_urgent = convert.decode_urgency(upload.message.urgency) is Urgency.HEALTH
        self._states[name] = state.reported(report, is_urgent)

    def _jobs_in(self, digest: bytes, content: Content) -> Jobs:
        """The result is remembered, since most nodes send the same."""
        if (jobs := self._jobs.get(digest)) is None:
            jobs = read_jobs(content.section.feature or Feature())
            self._jobs.put(digest, jobs, 1 + content.elements)
        return jobs

    def heard(self, name: str, now: float) -> None:
        if name in self._states:
            self._states[name] = self._states[name].heard(now)
