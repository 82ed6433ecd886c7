"""What each kind of step does in one attempt. Pure, like the `decide` that calls it."""
