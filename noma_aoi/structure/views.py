"""Finds the network and the view of a policy in any form that users pass."""

from typing import Any

from noma_aoi.core.api import names_optimum, opened, resolve, solve, system_of
from noma_aoi.core.errors import InputError
from noma_aoi.core.origin import learned_parameters, same_network
from noma_aoi.core.results import Solution
from noma_aoi.core.system import NO_COSTS, AnyPolicy, Network, Policy
from noma_aoi.core.view import PolicyView


def is_made_for(policy: Any, net: Network) -> bool:
    """Whether `net` is the policy's own network, apart from any parameters that it learned."""
    learned = learned_parameters(policy)
    if learned and isinstance(net, type(policy.net)):
        net = net.replace(**learned)
    return bool(net == policy.net)


def yardstick(policy: Any) -> Network:
    """The network whose optimum a policy is scored against. What an agent learned faces the best there is."""
    return system_of(policy.net).with_best(learned_parameters(policy))


def network_of(policy: Any, best: Solution | Network | None) -> Network:
    """The network that `best` is or solves, or else the policy's own. An agent keeps what it learned."""
    if not isinstance(best, Solution | Network | None):
        raise InputError(f"The second argument must be the result of solve, or a network, not {best!r}.")
    for net in (best, getattr(best, "net", None), getattr(policy, "net", None)):
        if isinstance(net, Network):
            return policy.net if learned_parameters(policy) and is_made_for(policy, net) else net
    raise InputError("This policy does not know its network: pass the network or its solution after it.")


def given_policy(policy: AnyPolicy, best: Solution | Network | None) -> AnyPolicy:
    """The object that a file or "optimal" stands for, which knows its network. Anything else is kept."""
    if names_optimum(policy) and isinstance(best, Solution | Network):
        return best if isinstance(best, Solution) else solve(best)
    return opened(policy)


def policy_of(net: Network, policy: Any, best: Solution | Network | None) -> Policy:
    """The policy on `net`, which `network_of` chose. A baseline keeps to the budgets of `best`."""
    if learned_parameters(policy):  # `net` already says whether they are kept
        policy = policy.policy
    return resolve(net, policy, best.at_most if isinstance(best, Solution) else NO_COSTS).policy


def view_of(policy: AnyPolicy, best: Solution | Network | None = None) -> PolicyView:
    """`best` may be a network, which gives no action values."""
    policy = given_policy(policy, best)
    net = network_of(policy, best)
    if isinstance(policy, Solution) and same_network(policy.net, net) and not isinstance(best, Solution):
        best = policy
    resolved = policy_of(net, policy, best)
    if resolved.is_other_scheme:
        raise InputError("A scheme that serves users in turn has no actions within the model to analyse.")
    return system_of(net).view(resolved, best if isinstance(best, Solution) and best.net == net else None)
