"""A group over time: it keeps its capacity, and replaces what is unhealthy or out of date."""

from collections import Counter
from dataclasses import replace

from sandbox.cloud.autoscaling.member import Member
from sandbox.cloud.autoscaling.model import Activity, Cloud, LaunchError, Settings
from sandbox.cloud.autoscaling.refresh import Refresh

LAUNCH_RETRY_SECONDS = 5
"""The pause after EC2 refuses a launch. AWS backs off for minutes."""

_FOR_CAPACITY = "in response to a difference between desired and actual capacity"


class Group:
    def __init__(self) -> None:
        self.members: list[Member] = []
        self.refreshes: list[Refresh] = []
        self._past: list[Activity] = []
        self._launch_at = 0.0

    @property
    def staying(self) -> list[Member]:
        return [member for member in self.members if not member.leaving]

    @property
    def refresh(self) -> Refresh | None:
        return next((each for each in self.refreshes if each.ended is None), None)

    @property
    def activities(self) -> list[Activity]:
        """Those under way come first, and then the newest."""
        every = self._past + [each for member in self.members for each in member.activities]
        return sorted(every, key=lambda each: (each.ended is not None, -each.started))

    def step(self, now: float, settings: Settings, cloud: Cloud) -> None:
        if self.refresh and self.refresh.status == "Cancelling":
            self.refresh.end(now, "Cancelled", "Cancelled due to user request.")
        if refresh := self.refresh:
            template = refresh.template or settings.template
            settings = replace(settings, template=template, warmup=refresh.warmup)
            if refresh.status == "Pending":
                refresh.begin(now, self.staying, template)
        for member in list(self.members):
            member.step(now, settings, cloud)
            if member.state == "Terminated":
                self._forget(now, member)
        if "Terminate" not in settings.suspended:
            self._scale_in(now, settings, cloud)
            self._retire(now, settings, cloud)
        if "Launch" not in settings.suspended and now >= self._launch_at:
            self._launch(now, settings, cloud)
        if refresh:
            kept = self._kept(settings)
            unready = [m for m in kept if not m.is_ready(now, settings.warmup, settings, cloud)]
            short = max(0, settings.desired - len(kept) + len(unready))
            refresh.review(now, self.members, unready, short)
            if refresh.status == "Successful" and refresh.template:
                cloud.adopt(refresh.template)

    def _forget(self, now: float, member: Member) -> None:
        self.members.remove(member)
        self._past += member.activities
        if (refresh := self.refresh) and member.fault and refresh.launched(member):
            refresh.suffer(now, f"{member.id} was terminated in response to {member.fault}.")

    def _is_sick(self, member: Member, settings: Settings) -> bool:
        return member.fault is not None and "ReplaceUnhealthy" not in settings.suspended

    def _kept(self, settings: Settings) -> list[Member]:
        """Those that nothing is waiting to replace."""
        outdated = self.refresh.outdated if self.refresh else ()
        return [m for m in self.staying if not self._is_sick(m, settings) and m.id not in outdated]

    def _scale_in(self, now: float, settings: Settings, cloud: Cloud) -> None:
        kept = self._kept(settings)
        zones = Counter(member.zone for member in kept)

        def worth(member: Member) -> tuple[bool, int, bool]:
            ready = member.is_ready(now, 0, settings, cloud)
            return ready, -zones[member.zone], member.template == settings.template

        spare = [member for member in kept if not member.protected]
        for _ in range(min(len(kept) - settings.desired, len(spare))):
            member = min(spare, key=worth)
            member.leave(now, f"an instance was taken out of service {_FOR_CAPACITY}")
            spare.remove(member)
            zones[member.zone] -= 1

    def _retire(self, now: float, settings: Settings, cloud: Cloud) -> None:
        """An instance goes once enough stand without it, and the unhealthy go first."""
        refresh, kept = self.refresh, set(self._kept(settings))
        doomed = [member for member in self.staying if member not in kept]
        standing = sum(member.state == "InService" for member in doomed)
        standing += sum(m.is_ready(now, settings.warmup, settings, cloud) for m in kept)
        for member in sorted(doomed, key=lambda member: member.fault is None):
            floors = [refresh.percentages.of(settings.desired)[0]] if refresh else []
            if self._is_sick(member, settings):
                floors.append(settings.policy.of(settings.desired)[0])
            elif not (refresh and refresh.replaces(member)):
                continue
            serves = member.state == "InService"
            if not serves or standing > min(floors) or not cloud.is_running(member.id):
                reason = member.fault or "an instance refresh"
                member.leave(now, f"an instance was taken out of service in response to {reason}")
                standing -= serves

    def _launch(self, now: float, settings: Settings, cloud: Cloud) -> None:
        """The ceiling is the policy's or the refresh's. MaxSize bounds only what is desired."""
        percentages = self.refresh.percentages if self.refresh else settings.policy
        healthy = sum(not self._is_sick(member, settings) for member in self.staying)
        room = percentages.of(settings.desired)[1] - healthy
        cause = f"an instance was launched {_FOR_CAPACITY}"
        if self.refresh:
            cause = "an instance was launched in response to an instance refresh"
        elif any(member.fault for member in self.members):
            cause = "an instance was launched in response to an unhealthy instance"
        for _ in range(min(room, settings.desired - len(self._kept(settings)))):
            activity = Activity(
                description="Launching a new EC2 instance", cause=cause, started=now
            )
            try:
                id_, zone = cloud.launch(settings.template)
            except LaunchError as error:
                activity.end(now, "Failed", str(error))
                self._past.append(activity)
                self._launch_at = now + LAUNCH_RETRY_SECONDS
                if self.refresh:
                    self.refresh.suffer(now, f"A launch failed: {error}")
                return
            activity.description += f": {id_}"
            member = Member(id=id_, zone=zone, template=settings.template, activities=[activity])
            member.protected = settings.protects_new
            self.members.append(member)
