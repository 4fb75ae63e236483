"""The parts that a task holds, each for one thing that jobs do with it."""
