"""Exact or certified optimization over an RKHS ball: `protocol` is the contract, `selection` the entry."""
