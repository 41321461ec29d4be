"""What every other layer agrees on. Depends on numpy alone, so that a robot can import it."""
