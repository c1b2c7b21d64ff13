"""What a live sandbox may reach and start, after edits to its spec."""

from dataclasses import dataclass

from witnessbox.api.sandbox_class import Defaults, Limits
from witnessbox.api.status import OpenHost
from witnessbox.policy.network import egress
from witnessbox.policy.planning import allowed_commands
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView


@dataclass(frozen=True)
class LiveLimits:
    egress: list[OpenHost]
    credentials: list[str]
    allowed_commands: list[str] | None
    withheld: list[str]  # The hosts and commands that the spec lists and is not granted.


def live_limits_of(plan: Plan) -> LiveLimits:
    """The hosts and commands that the present spec gets.

    They are limited to those that were in force before. With allowSurfaceExpansion, the class is the only limit.
    """
    request, status = SpecView.of(plan.owner), plan.owner.status
    defaults, limits = plan.sandbox_class.defaults or Defaults(), plan.sandbox_class.limits or Limits()
    if request.allow_surface_expansion:
        hosts = [rule for each in (limits, defaults) for rule in egress.rules_of(each.egress, "the class's egress")]
        listed = limits.allowed_commands
        programs = None if listed is None else [*listed, *(defaults.allowed_commands or ())]
    else:
        hosts = egress.rules_in(plan.frozen.egress if status.egress is None else status.egress)
        programs = plan.frozen.allowed_commands if status.allowed_commands is None else status.allowed_commands
    wanted_hosts, wanted_commands = request.egress(defaults), request.allowed_commands(plan.sandbox_class)
    withheld = [egress.describe([rule]) for rule in egress.readable(wanted_hosts) if egress.beyond(rule, hosts)]
    withheld += egress.unreadable(wanted_hosts)
    withheld += [entry for entry in wanted_commands or () if not allowed_commands.covers(programs, entry)]
    # Credentials never grow, as the commands that are running would lack their variables.
    held = plan.frozen.credentials if status.credentials is None else status.credentials
    return LiveLimits(
        egress.open_hosts(egress.narrowed(wanted_hosts, hosts)),
        [name for name in held or () if name in request.credentials(defaults)],
        allowed_commands.narrowed(wanted_commands, programs),
        withheld,
    )
