"""The semi-grant-free NOMA uplink."""
