"""`Task` itself, and the base classes that several tasks share."""
