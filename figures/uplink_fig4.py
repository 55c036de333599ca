"""Uplink Fig. 4: the throughput of the policies of Fig. 3."""

from functools import partial

from figures import uplink_fig3

DATA, compute = uplink_fig3.DATA, uplink_fig3.compute
draw = partial(uplink_fig3.draw, y="throughput")
