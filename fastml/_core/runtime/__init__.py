"""How a call runs: its settings, threads, memory, seeds and progress."""
