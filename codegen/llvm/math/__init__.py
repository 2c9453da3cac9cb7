"""Elementary functions of float registers with any number of lanes, within 4 ulp.

They use only operations that IEEE 754 defines exactly, so all targets that have FMA give the same bits, denormals and
the payloads of NaNs aside. A lane's result never depends on another lane.
"""
