"""One module a task: its episodes, expert, labels and success rule."""
