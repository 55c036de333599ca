"""A worker runs one case after another, and holds the tables of one network at a time."""

import gc
import weakref

import noma_aoi as na
from noma_aoi.harq import model
from noma_aoi.study import sweeping


def test_tables_are_built_once_for_each_network_and_freed_before_the_next(monkeypatch):
    built, held, build_tables = [], [], model.build_tables

    def counted(*arguments):
        gc.collect()
        held.append(sum(each() is not None for each in built))
        result = build_tables(*arguments)
        built.append(weakref.ref(result[0]))
        return result

    monkeypatch.setattr(model, "build_tables", counted)
    monkeypatch.setattr(sweeping, "run_locally", lambda cases, _: ((case, case.run()) for case in cases))
    net = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=6)
    table = na.sweep(net, {"snr_db": [11, 12]}, policies=["optimal", "max-weight"], seeds=[0, 1], slots=2000)
    assert len(table) == 8 and (table.error == "").all()
    assert held == [0, 0]
