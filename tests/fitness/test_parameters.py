from fitness.parameters import Parameter


def test_values_are_short_but_a_narrow_range_keeps_its_resolution():
    assert Parameter(low=0.0, high=1.0).from_unit(1 / 3) == 0.333333
    assert Parameter(low=1e6, high=1e6 + 1).from_unit(0.25) == 1_000_000.25
    assert Parameter(low=-1e6 - 1, high=-1e6).from_unit(0.25) == -1_000_000.75
    assert Parameter(low=0.0, high=0.0).from_unit(0.25) == 0
