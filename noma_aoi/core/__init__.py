"""What every system shares: parameters, the three main calls, results and files."""
