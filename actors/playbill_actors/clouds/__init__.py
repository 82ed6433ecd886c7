"""Clouds and gateways: the vendors beyond the models' makers, their addresses and sign-ins."""
