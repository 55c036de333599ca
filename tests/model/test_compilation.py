from validation.benchmarks.compilations import kernels_by_stage


def test_a_new_model_compiles_nothing():
    warm_up, added = kernels_by_stage()
    assert warm_up
    assert not added
