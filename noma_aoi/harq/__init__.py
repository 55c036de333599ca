"""The HARQ-NOMA downlink."""
