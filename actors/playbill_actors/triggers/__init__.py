"""What wakes an agent later: timers and background jobs."""
